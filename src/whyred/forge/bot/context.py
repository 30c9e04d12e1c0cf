"""What the bot works with during a turn. Every change to the forge goes through `perform`."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from msgspec.structs import replace

from whyred.ci.history.database import Store
from whyred.ci.history.model import DAY
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.ci.triage.model import short
from whyred.ci.triage.workflow import TriageEvidence
from whyred.core import git
from whyred.core.settings import parse_duration
from whyred.diagnosis.document import decode_diagnosis
from whyred.forge import ledger
from whyred.forge.bot.assessment import assess
from whyred.forge.bot.evidence import evidence_on
from whyred.forge.bot.merge_rules import skipped_after_failure, unproven_flakes
from whyred.forge.bot.model import APPROVAL_DAYS, Action, Assessment, Diagnosed, Ticket
from whyred.forge.bot.settings import last_usable_settings
from whyred.forge.mirror import Mirror
from whyred.forge.model import CheckSnapshot, Comment, Head, Pull
from whyred.forge.protocol import Forge
from whyred.forge.sync.synchronizer import Synchronizer

T = TypeVar("T")


class CommandRefused(Exception):
    """Ends a command. Its message is Markdown."""


class MergeRejected(CommandRefused):
    """The merged result is at fault, so the status must go on saying `summary`."""

    def __init__(self, text: str, summary: str) -> None:
        super().__init__(text)
        self.summary = summary


class BlockedByProtection(CommandRefused):
    """Branch protection forbids the merge until a check passes or a review is given."""


class BotContext:
    def __init__(
        self,
        forge: Forge,
        store: Store,
        mirror: Mirror,
        db: str,
        on_action: Callable[[Action], None],
        *,
        is_dry: bool,
    ) -> None:
        self.forge, self.store, self.mirror, self.db = forge, store, mirror, db
        self.on_action, self.is_dry = on_action, is_dry
        self._comments: dict[int, list[Comment]] = {}
        self.rerun_builds: set[int] = set()  # The forge may not show these as running yet.
        self._read_trunk()

    def fetch(self) -> None:
        self.mirror.fetch()
        self._read_trunk()

    def _read_trunk(self) -> None:
        """Read the settings from trunk, so that no pull request can set its own rules."""
        settings, self.settings_error = last_usable_settings(self.mirror)
        self.settings = replace(settings, db=self.db, trunk=self.forge.trunk)
        self.rules, self.timeout = self.settings.bot, parse_duration(self.settings.bot.timeout)
        self.syncer = Synchronizer(
            self.forge, self.store, self.mirror.path, self.settings, is_bot=True
        )

    def perform(self, what: str, pull: int | None, action: Callable[[], T]) -> T | None:
        """Run the action unless this is a dry run, and report it."""
        result = None if self.is_dry else action()
        self.on_action(Action(what, pull))
        return result

    def open_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        """Open it, and store it so that the dashboard lists it and a sweep sees it close."""
        self.store_pull(pull := self.forge.open_pull(branch, target, title, body))
        return pull

    def store_pull(self, pull: Pull) -> None:
        is_open = pull.state == "open"
        ledger.PULLS.put(self.store, pull.number, pull, pull.updated, pull.head, is_open=is_open)

    def is_overdue(self, ticket: Ticket) -> bool:
        limit = max(self.timeout, APPROVAL_DAYS * DAY) if ticket.awaits_approval else self.timeout
        return time.time() > (ticket.approved_at or ticket.at) + limit

    def own_comments(self, number: int) -> list[Comment]:
        if number not in self._comments:
            self._comments[number] = self.forge.comments(number)
        return [each for each in self._comments[number] if each.author == self.forge.login]

    def write_comment(self, what: str, number: int, body: str, old: Comment | None) -> None:
        """Post a comment, or update `old` if its text differs."""
        if old and is_same_text(old.body, body):
            return
        self._comments.pop(number, None)
        if old:
            self.perform(f"update {what}", number, lambda: self.forge.edit_comment(old, body))
        else:
            self.perform(f"post {what}", number, lambda: self.forge.comment(number, body))

    def snapshot(self, head: Head, *, may_reuse: bool = False) -> CheckSnapshot:
        """Return a commit's checks. With `may_reuse`, stored ones will do if all had ended."""
        with self.store.reading() as connection:
            known = ledger.SNAPSHOTS.get(connection, head.commit)
        if known and may_reuse and known.checks and not known.pending:
            return known
        found = self.syncer.sync_commit(head)
        ledger.SNAPSHOTS.put(self.store, head.commit, found, found.at)
        return found

    def assess(self, head: Head, target: str) -> Assessment:
        self.mirror.fetch_commit(head.commit)
        snapshot = self.snapshot(head)
        evidence, is_busy = self.evidence(snapshot, target), False
        done = evidence.triage()
        if done.base and any(each.test or each.error for each in done.failures):
            base = self.snapshot(Head(done.base, target), may_reuse=True)
            is_busy = any(c.conclusion == "pending" and _is_recent(c.started) for c in base.checks)
            done = (evidence := self.evidence(snapshot, target)).triage()
        found = assess(done, snapshot, self.settings.triage)
        doubtful = unproven_flakes(found.triage, evidence.records)
        if not doubtful:  # Otherwise a rerun may still start the skipped jobs.
            failures = (*skipped_after_failure(done, snapshot), *found.triage.failures)
            found = replace(found, triage=replace(found.triage, failures=failures))
        return replace(found, is_base_busy=is_busy, unproven=doubtful)

    def evidence(self, snapshot: CheckSnapshot, target: str) -> TriageEvidence:
        return evidence_on(self.store, self.mirror.path, self.settings, snapshot, target)

    def diagnoses(self, tests: Iterable[str], head: str = "") -> dict[str, list[Diagnosed]]:
        """Return each test's diagnoses from trunk or `head`, newest first. Others are untrusted."""
        names, found = {test_id(test): test for test in tests}, dict[str, list[Diagnosed]]()
        with self.store.reading() as connection:
            kept = Reader(connection).diagnoses(names, head)
        path, tip = self.mirror.path, self.mirror.tip(self.forge.trunk) or ""

        @cache
        def trusted(name: str) -> str | None:
            commit = git.resolved(path, name)
            return (
                commit
                if commit and (commit == head or git.is_ancestor(path, commit, tip))
                else None
            )

        for each in kept:
            if (commit := trusted(each.commit)) and (read := decode_diagnosis(each.document)):
                found.setdefault(names[test_id(each.test)], []).append(
                    Diagnosed(read, commit, each.at)
                )
        return found

    def push(self, commit: str, branch: str, pull: int | None = None) -> None:
        """Move one of the bot's own branches, or delete it if `commit` is ""."""
        what = f"push {short(commit)} to {branch}" if commit else f"delete {branch}"
        self.perform(what, pull, lambda: self.mirror.push(commit, branch, self.mirror.tip(branch)))


def is_same_text(one: str, other: str) -> bool:
    """Compare without whitespace, because forges trim what they store."""
    return one.split() == other.split()


def _is_recent(started: float) -> bool:
    return not started or time.time() - started < DAY
