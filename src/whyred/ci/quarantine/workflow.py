"""List, add, remove, suggest and release quarantine entries."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace

from whyred.ci.history.model import Record, StoredDiagnosis
from whyred.ci.quarantine import rules
from whyred.ci.quarantine.file import (
    edit_quarantine,
    quarantine_paths,
    read_quarantine,
    today,
    without_secrets,
)
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.reminders import is_gone
from whyred.ci.quarantine.statuses import covered_tests, statuses_of
from whyred.ci.trends import rules as flakiness
from whyred.ci.trends import workflow as trends
from whyred.ci.trends.model import Flakiness
from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.core.ids import identity
from whyred.core.owners import OwnersSyntax, owners_of
from whyred.core.projects import ids_for
from whyred.core.secrets.aliases import is_same_test, tagged, untagged
from whyred.trials.model.replay import Replay
from whyred.trials.model.trial import Outcome

Replayer = Callable[[Replay], Outcome]


class QuarantineManager:
    def __init__(self, scope: trends.HistoryScope) -> None:
        self.scope, self.rules = scope, scope.settings.quarantine
        paths = quarantine_paths(scope.project, scope.settings)
        self.path, self.files = paths[0], {path: read_quarantine(path) for path in paths}
        self.entries = tuple(entry for entries in self.files.values() for entry in entries)

    def file_of(self, entry: Quarantined) -> Path:
        """Return the file that lists this test already, or else the one for new entries."""
        listing = (path for path, some in self.files.items() if entry.key in (e.key for e in some))
        return next(listing, self.path)

    def _edit(self, put: Sequence[Quarantined] = (), remove: Sequence[Quarantined] = ()) -> None:
        for path, entries in self.files.items():
            new = [entry for entry in put if self.file_of(entry) == path]
            old = [entry for entry in entries if entry in remove]
            if new or old:
                edit_quarantine(path, new, old)

    def statuses(self) -> list[EntryStatus]:
        return statuses_of(self.entries, self.scope)

    def add(self, entry: Quarantined) -> Quarantined:
        with trends.window(self.scope) as (reader, _):
            ids = [replace(entry, id=each) for each in ids_for(entry.id, self.scope.project)]
            entry = next((each for each in ids if covered_tests(reader, each)), ids[0])
            known = covered_tests(reader, entry)
            stored = reader.diagnoses(known)
        if not known and (is_gone(entry, self.scope.project) or not _is_an_id(entry.id)):
            raise UsageError(f"there is no test {entry.id}", "give its id, as pytest prints it")
        if any(identity(name) == identity(untagged(entry.id)) for name in known.values()):
            # The history knows no other case that is masked alike, so it needs no tag.
            entry = replace(entry, id=untagged(entry.id))
        entry = without_secrets(self._dated(replace(entry, replay=_saved_replay(stored))))
        self._edit(put=[entry])
        return entry

    def remove(self, test: str) -> list[Quarantined]:
        self._edit(remove=(found := self._entries_of(test)))
        return found

    def _entries_of(self, test: str) -> list[Quarantined]:
        for name in (test, *ids_for(test, self.scope.project)):
            if found := [entry for entry in self.entries if is_same_test(entry.id, tagged(name))]:
                return found
        raise UsageError(f"{test} is not in {self.path.name}", "`whyred quarantine` lists the ids")

    def suggest(
        self, owner: str, most: int | None, *, apply: bool, syntax: OwnersSyntax | None = None
    ) -> tuple[list[Quarantined], int]:
        """Return the flaky tests that cost the most CI time, and how many the limit left out."""
        policy, found = self.scope.settings.triage, []
        # One flake on probation is enough.
        relapsed = [each.entry for each in self.statuses() if each.has_relapsed]
        listed = rules.in_force(self.entries, today())
        with trends.window(self.scope) as (reader, runs):
            line = trends.trunk_history(self.scope, runs)
            trunk, landed = line.commits, set(line.commits)
            runs = [run for run in runs if run.commit in landed]
            names = trends.flaky_tests(reader, runs, line)
            records, stored = reader.records(runs, names), reader.diagnoses(names)
        measured = filter(None, (flakiness.measure(test, records, line) for test in names.values()))
        for each in sorted(measured, key=lambda each: (-each.seconds_lost, each.test)):
            old = next((entry for entry in relapsed if rules.covers(entry.id, each.test)), None)
            is_listed = any(rules.covers(entry.id, each.test) for entry in listed)
            is_flaky = old or (
                each.commits >= policy.flaky_commits and not self._has_recovered(each, records)
            )
            if is_flaky and not is_listed and not rules.is_broken(each.test, records, trunk):
                reason = (
                    f"flaky: its first try failed in {each.failed} of {each.runs} runs on trunk"
                )
                replay = _saved_replay([k for k in stored if k.test == each.test])
                whose = owner or " ".join(owners_of(each.test, self.scope.project, syntax))
                entry = old or Quarantined(each.test, reason, whose, replay=replay)
                found.append(self._dated(replace(entry, expires=None, probation_until=None)))
                listed.append(entry)
        chosen = found[: most or self.rules.most_suggested]
        if apply and chosen:
            self._edit(put=chosen)
        return chosen, len(found) - len(chosen)

    def _has_recovered(self, flaky: Flakiness, records: Sequence[Record]) -> bool:
        """Return whether it has passed enough, so that old flakes do not put it back in."""
        entry = Quarantined(flaky.test, "flaky")
        status = rules.status_of(entry, records, today(), self.rules, is_stale=False)
        return status.passes >= status.needed

    def release(
        self, test: str | None, replayer: Replayer, *, apply: bool, fixed: Collection[str] = ()
    ) -> list[EntryStatus]:
        """Start probation for entries with enough passes, and remove those that completed it.

        The tests that are proved to be `fixed` need no more passes, and no replay.
        """
        wanted = self._entries_of(test) if test else self.entries
        statuses = [each for each in self.statuses() if each.entry in wanted]
        done = list(self._judged(statuses, replayer, fixed))
        put, finished = release_edits(statuses, done)
        if apply and (put or finished):
            self._edit(put, finished)
        return done

    def _judged(
        self, statuses: Sequence[EntryStatus], replayer: Replayer, fixed: Collection[str]
    ) -> Iterator[EntryStatus]:
        for each in statuses:
            is_fixed = each.entry.id in fixed
            if each.entry.probation_until or (each.passes < each.needed and not is_fixed):
                yield each
            elif not is_fixed and (obstacle := self._replayed(each.entry, replayer)):
                yield replace(each, note=obstacle)
            else:
                # A fixed test may have failed earlier today, which would look like a relapse.
                until = today() + timedelta(self.rules.probation_days + is_fixed)
                entry = replace(each.entry, probation_until=until, expires=None, skip=False)
                yield replace(each, entry=entry, state="probation", note="released")

    def _replayed(self, entry: Quarantined, replayer: Replayer) -> str:
        """Run the entry's replay, and return why that blocks its release, or an empty string.

        Passes in CI are not enough, since CI may never have run the order that fails.
        """
        with trends.window(self.scope) as (reader, _):
            text = entry.replay or _saved_replay(reader.diagnoses(covered_tests(reader, entry)))
        try:
            outcome = replayer(msgspec.json.decode(text, type=Replay)) if text else None
        except (UsageError, *UNREADABLE) as error:
            return f"its replay cannot run: {error}"
        if outcome and not outcome.passed:
            return f"its replay still does not pass ({outcome.ending})"
        return ""

    def _dated(self, entry: Quarantined) -> Quarantined:
        expires = entry.expires or today() + timedelta(self.rules.days)
        return replace(entry, since=today(), expires=expires)


def release_edits(
    before: Sequence[EntryStatus], after: Sequence[EntryStatus]
) -> tuple[list[Quarantined], list[Quarantined]]:
    """Return the entries that a release puts on probation, and those that it removes."""
    put = [new.entry for old, new in zip(before, after, strict=True) if new.entry != old.entry]
    return put, [each.entry for each in after if each.state == "served" and not each.has_relapsed]


def _is_an_id(text: str) -> bool:
    return "::" in text or text.endswith(".py")


def _saved_replay(stored: Sequence[StoredDiagnosis]) -> str:
    return next((json.dumps(each.replay) for each in stored if each.replay), "")
