"""Decide whether a pull request may merge, from its rule, its approvals and its failures."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.triage.model import Ruling, Triage, Triaged, short
from whyred.core.setting_tables import MergeRule
from whyred.forge.bot.model import Assessment
from whyred.forge.model import FAILURES, CheckSnapshot, Review, StatusState
from whyred.reports.contents import Status
from whyred.reports.similarity import is_uninformative, normalized

Waiver = tuple[str, str, str]
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
Answer = Literal["go", "wait", "refuse"]
ANSWERS = ("go", "wait", "refuse")


class Decision(Struct, frozen=True):
    checks: Answer  # What the answer would be if it were approved
    why: str = ""
    blocking: tuple[Triaged, ...] = ()
    overridden: tuple[Triaged, ...] = ()
    waiting: tuple[str, ...] = ()
    unproven: tuple[Triaged, ...] = ()  # These flaky tests must pass once first.
    approvers: tuple[str, ...] = ()
    unapproved: str = ""  # Why its approvals are not enough
    has_objection: bool = False

    @property
    def answer(self) -> Answer:
        return "refuse" if self.unapproved else self.checks

    @property
    def state(self) -> StatusState:
        """Return the status to publish. A missing approval leaves it pending, and is no failure."""
        if self.checks == "refuse":
            return "failure"
        return "success" if self.answer == "go" else "pending"


class Approval(Struct, frozen=True):
    """A pull request's reviews, and what decides which of them count."""

    reviews: Sequence[Review]  # Oldest first
    head: str
    commits: Collection[str]  # The head, and what the bot has rebased it from
    since: float  # When its target branch last changed
    author: str
    may_approve: Callable[[str, MergeRule], bool]
    fewest: int = 0  # The fewest approvals that it needs, whatever the rule says

    def under(self, rule: MergeRule) -> tuple[tuple[str, ...], str]:
        """Return who has approved it, and why that is not enough, if it is not."""
        if objectors := self.objectors(rule):
            return (), f"{', '.join(objectors)} asked for changes."
        approving = [each for each in self._counted(rule) if each.kind == "approval"]
        valid = [r.author for r in approving if r.commit in self.commits and r.at > self.since]
        if len(valid) >= (needed := max(rule.approvals, self.fewest)):
            return tuple(valid), ""
        whom = ", ".join(rule.approvers) or "people with write access"
        why = f"{short(self.head)} needs approval from {whom}: it has {len(valid)} of {needed}."
        stale = " An approval of another commit, or for another branch, does not count."
        return (), why + (stale if len(approving) > len(valid) else "")

    def objectors(self, rule: MergeRule) -> list[str]:
        return [each.author for each in self._counted(rule) if each.kind == "objection"]

    def _counted(self, rule: MergeRule) -> list[Review]:
        latest = {each.author: each for each in self.reviews if each.author != self.author}
        return [each for user, each in latest.items() if self.may_approve(user, rule)]


def decide(
    rules: Sequence[MergeRule],
    paths: Collection[str],
    approval: Approval,
    found: Assessment,
    waived: Collection[Waiver],
    *,
    is_forced: bool,
) -> Decision:
    """Apply the rules that cover every path, and return the most favourable decision."""
    decisions = []
    for rule in (rule for rule in rules if all(covers(rule, path) for path in paths)):
        approvers, unapproved = approval.under(rule)
        checked = _check(rule, found, waived, is_forced)
        checked = replace(checked, has_objection=bool(approval.objectors(rule)))
        decisions.append(replace(checked, approvers=approvers, unapproved=unapproved))
    if decisions:
        return min(decisions, key=lambda each: (bool(each.unapproved), ANSWERS.index(each.checks)))
    nearest = max(rules, key=lambda rule: sum(covers(rule, path) for path in paths))
    left = next(path for path in paths if not covers(nearest, path))
    why = f"No merge rule covers all of its files. The nearest, {nearest.name}, leaves out {left}."
    return Decision("refuse", why)


def covers(rule: MergeRule, path: str) -> bool:
    def fits(glob: str) -> bool:
        parts = re.split(r"(\*\*/|\*\*|[*?])", glob + "**" if glob.endswith("/") else glob)
        pattern = "".join(WILDCARDS.get(part) or re.escape(part) for part in parts)
        return bool(re.fullmatch(pattern, path, re.S))

    excluded = any(fits(glob[1:]) for glob in rule.paths if glob.startswith("-"))
    return not excluded and any(fits(glob) for glob in rule.paths if not glob.startswith("-"))


def waiver(failure: Triaged) -> Waiver:
    """Identify a failure by its test and error, and by its job only if those are too vague."""
    is_specific = failure.test and failure.error and not is_uninformative(failure.error)
    return failure.test or "", normalized(failure.error), "" if is_specific else failure.job


def unproven_flakes(done: Triage, records: Iterable[Record]) -> tuple[Triaged, ...]:
    """Return the flaky failures with no pass on this commit, which may have broken their tests."""
    passed = {
        (record.run.job, test)
        for record in records
        if record.run.commit == done.commit
        for test, entry in record.entries.items()
        if Status.SKIPPED < entry.status < Status.FAILED
    }
    flaky = (each for each in done.failures if each.ruling.kind == "flaky")
    return tuple(each for each in flaky if (each.job, each.test) not in passed)


def skipped_after_failure(done: Triage, snapshot: CheckSnapshot) -> tuple[Triaged, ...]:
    """Return a failure for each expected job that was skipped in a build where another failed.

    That other failure may be excused, and the change would then merge without this job's tests.
    """
    failed = {each.build for each in snapshot.checks if each.build and each.conclusion in FAILURES}
    busy = {each.build for each in snapshot.checks if each.conclusion == "pending"}
    skipped = [c for c in snapshot.checks if c.conclusion == "skipped" and c.build in failed - busy]
    expected = [each.job for each in done.failures if each.ruling.step == "ingest" and each.job]
    ruling = Ruling("unknown", "It was skipped, and another job of its build failed.", "retry")
    return tuple(
        Triaged(c.name, None, "", ruling) for c in skipped if jobs.matches(c.name, expected)
    )


def _check(
    rule: MergeRule, found: Assessment, waived: Collection[Waiver], is_forced: bool
) -> Decision:
    failures = found.triage.failures
    red = [f for f in failures if f.blocks or not (rule.excuses or f.ruling.kind == "unstable")]
    doubtful = found.unproven if rule.excuses else ()
    overridden = tuple(each for each in (*red, *doubtful) if is_forced or waiver(each) in waived)
    blocking, doubtful = (tuple(f for f in some if f not in overridden) for some in (red, doubtful))
    reported = {*found.triage.jobs, *(each.name for each in found.snapshot.checks)}
    waiting = tuple(dict.fromkeys((*found.waiting, *absent(rule.required_jobs, reported))))
    facts = blocking, overridden, waiting
    may_clear = found.is_base_busy and all(each.ruling.kind == "unknown" for each in blocking)
    if blocking and not may_clear:
        is_strict = any(not each.blocks for each in blocking)
        why = f"The rule {rule.name} excuses no failure." if is_strict else ""
        return Decision("refuse", why, *facts)
    if blocking:
        return Decision("wait", "Its base is still being tested, and may fail alike.", *facts)
    must_wait = doubtful or (waiting and not is_forced)
    return Decision("wait" if must_wait else "go", "", *facts, doubtful)


def absent(required: Iterable[str], reported: Collection[str]) -> list[str]:
    return [each for each in required if not any(jobs.matches(job, [each]) for job in reported)]
