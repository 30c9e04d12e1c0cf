"""Classify one test's failure. It blocks unless trunk is shown to have it too."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from whyred.ci.history.commit_results import CommitResults
from whyred.ci.triage.model import BLOCKING, Rerun, Ruling, short
from whyred.ci.triage.rules.reruns import settled
from whyred.ci.triage.rules.trunk import Trunk
from whyred.core.search import odds
from whyred.core.text import count
from whyred.reports.contents import Entry, Signature, Status
from whyred.reports.similarity import is_generic, may_be_same, same_as

LEAST_CHANCE = 0.005  # Failures in a row that are less likely than this are not a flake.
LONG_STREAK = 8  # Failing commits in a row that show a breakage, whatever the flake rate


def rule_on(
    test: str,
    signatures: Sequence[Signature],
    in_a_row: Sequence[Entry],
    trunk: Trunk,
    rerun: Rerun | None,
) -> tuple[Signature, Ruling]:
    """Rule on each of the test's errors, and return the most severe with its ruling."""
    record, rulings = trunk.record_of(test), []
    for signature in signatures or [Signature()]:
        ruling = _FailureJudge(test, signature, trunk, record).answer(in_a_row)
        if rerun and ruling.kind == "unknown":
            ruling = settled(ruling, signature, rerun)
        rulings.append((signature, ruling))
    return min(rulings, key=lambda pair: (pair[1].kind not in BLOCKING, pair[1].kind != "new"))


class _FailureJudge:
    def __init__(
        self, test: str, failure: Signature, trunk: Trunk, record: list[CommitResults]
    ) -> None:
        self.test, self.failure, self.trunk, self.record = test, failure, trunk, record
        self.same = same_as(failure, {s for each in record for s in each.signatures})
        self.flakes = [each for each in record if each.has_passed and self._shows(each)]
        self.isolated = list(filter(self._shows, trunk.isolated_in(record)))
        self.base = trunk.lineage.base
        known = {each.commit: each for each in record}
        near = (trunk.nearest(test, side) for side in (trunk.before, trunk.after))
        self.before, self.after = (each and known.get(each.commit, each) for each in near)

    def answer(self, in_a_row: Sequence[Entry]) -> Ruling:
        if not self.base:
            return Ruling("unknown", "There is no base to compare with.", "fetch")
        if self.trunk.is_skipped(self.test, self.base):
            return Ruling("new", f"It is skipped at the base, {short(self.base)}.", "diagnose")
        # A flake may have struck at the base too, and that must not pass for a broken trunk.
        may_be_chance = (self.flakes or self.isolated) and not self._has_stayed_broken()
        if may_be_chance and self._is_flaky():
            return self._as_flaky(in_a_row)
        broken = None if may_be_chance else self._as_broken()
        return broken or self._as_doubtful() or self._against_base(self.base)

    def _shows(self, results: CommitResults) -> bool:
        return not self.same.isdisjoint(results.signatures)

    def _is_broken(self, results: CommitResults | None) -> bool:
        return results is not None and not results.has_passed and self._shows(results)

    def _has_stayed_broken(self) -> bool:
        """Return whether its failures up to the base are too many in a row to be flakes."""
        shown = (self.trunk.results_on(self.test, commit) for commit in self.trunk.before)
        streak = list(takewhile(self._is_broken, filter(None, shown)))
        commits, runs = {each.commit for each in streak}, sum(len(e.entries) for e in streak)
        known = self._tally(each for each in self.record if each.commit not in commits)
        return len(streak) >= LONG_STREAK or odds.tail(odds.Tally(runs, runs), known) < LEAST_CHANCE

    def _tally(self, some: Iterable[CommitResults]) -> odds.Tally:
        entries = [entry for each in some for entry in each.entries]
        hits = sum(not self.same.isdisjoint(entry.signatures) for entry in entries)
        return odds.Tally(hits, len(entries))

    def _is_flaky(self) -> bool:
        """Require one more commit for failures between passes, which prove less than retries."""
        needed = self.trunk.policy.flaky_commits
        if self.isolated and len(self.isolated) + len(self.flakes) > needed:
            return True
        return len(self.flakes) >= needed and not self._is_reverted()

    def _is_reverted(self) -> bool:
        """Return whether it flaked only under a reverted change, which this one may restore."""
        commits = {each.commit for each in self.flakes}
        spans = [span for span in self.trunk.lineage.reverted if self.base not in span]
        return bool(commits) and commits <= set[str]().union(*spans)

    def _as_flaky(self, in_a_row: Sequence[Entry]) -> Ruling:
        known = self._tally(self.record)
        commits = tuple(each.commit for each in (*self.flakes, *self.isolated))
        rate = f"{known.hits:,} of {known.runs:,} runs"
        # Retries within a run are new chances, unless they have failed together on trunk too.
        own = (entry for each in self.flakes for entry in each.entries)
        persists = any(entry.status == Status.FAILED and entry.tries > 1 for entry in own)
        tries = len(in_a_row) if persists else sum(entry.tries for entry in in_a_row)
        if tries > 1 and odds.tail(odds.Tally(tries, tries), known) < LEAST_CHANCE:
            evidence = f"It is flaky on trunk ({rate}), but has failed {tries} times in a row."
            return Ruling("unknown", evidence, "rerun", commits)
        where = f"{count(len(commits), 'trunk commit')}, such as {short(commits[0])}"
        what = "It has both passed and failed this way"
        if self.isolated:
            what = "This error has come and gone"
        evidence = f"{what} on {where}; that error occurred in {rate}."
        return Ruling("flaky", evidence, "diagnose", commits)

    def _as_broken(self) -> Ruling | None:
        before, after = self.before, self.after
        if self._is_absent_at_base():
            return None
        if before and self._is_broken(before) and not self._is_undone(before):
            failing = before
        elif after and self._is_broken(after) and not self._is_undone(after):
            if before and before.commit == self.base:
                return None
            failing = after
        else:
            return None
        later = (
            self.trunk.results_on(self.test, commit) for commit in self.trunk.lineage.after[::-1]
        )
        latest = next(filter(None, later), None)
        evidence = f"It fails the same way {self._at(failing)}."
        if latest and latest.has_passed:
            evidence += f" Trunk passes again at {short(latest.commit)}."
            return Ruling("broken-trunk", evidence, "rebase", (failing.commit,))
        return Ruling("broken-trunk", evidence, "await", (failing.commit,))

    def _is_undone(self, results: CommitResults) -> bool:
        """Return whether that commit contains a reverted change that the base does not."""
        spans = self.trunk.lineage.reverted
        return any(results.commit in span and self.base not in span for span in spans)

    def _is_absent_at_base(self) -> bool:
        at_base = self.before and self.before.commit == self.base
        return not at_base and self.trunk.has_whole_run(self.base or "")

    def _as_doubtful(self) -> Ruling | None:
        """Rule "unknown" if there are signs, but no proof, that the change is not to blame."""
        before, after = self.before, self.after
        is_vague, needed = is_generic(self.failure), self.trunk.policy.flaky_commits
        for theirs in before.signatures if before and not (self.flakes or self.isolated) else ():
            assert before
            also = f"It also fails {self._at(before)}"
            if is_vague or is_generic(theirs):
                evidence = f"{also}, but the reports do not say how."
                return Ruling("unknown", evidence, "rerun", (before.commit,))
            if may_be_same(self.failure, theirs):
                evidence = f"{also}, with a similar error: {theirs}"
                return Ruling("unknown", evidence, "rerun", (before.commit,))
        if is_vague and any(each.has_passed and each.signatures for each in self.record):
            evidence = "It has flaked on trunk, but this report does not say how it failed."
            return Ruling("unknown", evidence, "rerun")
        if self.flakes and not self._is_reverted():
            commits = tuple(each.commit for each in self.flakes)
            evidence = (
                f"It has both passed and failed this way at {short(commits[0])}, but it needs "
                f"{needed} such trunk commits to count as flaky, and has {len(commits)}."
            )
            return Ruling("unknown", evidence, "rerun", commits)
        if self.isolated:
            commits = tuple(each.commit for each in self.isolated)
            evidence = (
                f"This error came and went on trunk at {short(commits[0])}, but it needs "
                f"{needed + 1} such commits to count as flaky, and has {len(commits)}."
            )
            return Ruling("unknown", evidence, "rerun", commits)
        if after and self._is_broken(after) and not self._is_undone(after):
            evidence = (
                f"It did not fail this way at the base, but does on trunk at {short(after.commit)}."
            )
            return Ruling("unknown", evidence, "rerun", (after.commit,))
        return None

    def _against_base(self, base: str) -> Ruling:
        before, after = self.before, self.after
        if self._is_absent_at_base():
            return Ruling(
                "new", f"The base, {short(base)}, has no such test or failure.", "diagnose", (base,)
            )
        if not before:
            evidence = (
                f"This job has no result for it at or shortly before the base, {short(base)}."
            )
            return Ruling("unknown", evidence, "rerun")
        is_enclosed = before.has_passed and after and after.has_passed
        if before.commit != base and not is_enclosed:
            seen = "passes" if before.has_passed else "fails"
            evidence = f"It {seen} {self._at(before)}, but the base has no result for it."
            return Ruling("unknown", evidence, "rerun", (before.commit,))
        evidence = f"It passes {self._at(before)}."
        if not before.has_passed and before.signatures:
            evidence = (
                f"It also fails {self._at(before)}, but in another way: {before.signatures[0]}"
            )
        elif self.flakes:
            evidence += " It flaked this way only while a change that was reverted was on trunk."
        return Ruling("new", evidence, "diagnose", (before.commit,))

    def _at(self, results: CommitResults) -> str:
        trunk, commit = self.trunk, results.commit
        shard = " in another shard" if results.job != trunk.job else ""
        if commit == self.base:
            return f"at the base, {short(commit)}{',' if shard else ''}{shard}"
        if commit in trunk.before:
            return f"at {short(commit)} ({trunk.before.index(commit)} before the base){shard}"
        return f"at {short(commit)} ({trunk.after.index(commit) + 1} after the base){shard}"
