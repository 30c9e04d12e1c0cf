"""Classify all of a commit's failures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs, legs
from whyred.ci.history.commit_results import (
    got_as_far,
    has_finished,
    passes_unnamed,
    shares_its_name,
    unexplained_log,
)
from whyred.ci.history.model import Record
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.quarantine.rules import Quarantine
from whyred.ci.triage.model import BLOCKING, ChangeFacts, Lineage, Rerun, Ruling, Triage, Triaged
from whyred.ci.triage.rules.absences import absences, lost_tests
from whyred.ci.triage.rules.job_failures import rule_on_ending
from whyred.ci.triage.rules.test_failures import rule_on
from whyred.ci.triage.rules.trunk import Trunk, in_window
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Entry, Signature, Status
from whyred.reports.similarity import is_generic, same_as

UNKNOWN_CHANGE = ChangeFacts()
FEW_REMOVED = 5  # The number of tests that a change may plausibly remove
CLASSES = (*BLOCKING, "broken-trunk", "flaky", "quarantined", "unstable")


def triage(
    commit: str,
    lineage: Lineage,
    records: Iterable[Record],
    policy: TriageRules,
    quarantine: Sequence[Quarantined] = (),
    reruns: Mapping[str, Rerun] = MappingProxyType({}),
    change: ChangeFacts = UNKNOWN_CHANGE,
) -> Triage:
    """Classify the commit's failures, given the quarantine entries that are in force.

    Records outside the commit and the window of its lineage are ignored.
    """
    by_run = {record.run: record for record in records}
    ours = jobs.in_sequence(r for r in by_run.values() if r.run.commit == commit)
    own = grouped(ours, lambda record: record.run.job)
    now = max((run.at for run in by_run if run.commit == commit), default=0)
    window = in_window((run for run in by_run if run.commit != commit), lineage, policy, now)
    families = grouped((by_run[run] for run in window), lambda record: jobs.family(record.run.job))
    trunks = {name: Trunk(name, families[jobs.family(name)], lineage, policy) for name in own}
    failures, retried = list(absences(commit, own, trunks, policy, change)), []
    for name, leg, attempts in legs.of_jobs(own):
        trunk = Trunk(name, legs.evidence_for(leg, families[jobs.family(name)]), lineage, policy)
        job = _JobTriage(
            attempts, trunk, Quarantine(quarantine, name, attempts[-1].platform), change
        )
        failures += job.failures(reruns)
        retried += job.retried()
    failures, retried = [*dict.fromkeys(failures)], [*dict.fromkeys(retried)]  # Legs may agree.
    cut_short = {jobs.family(each.job) for each in failures if not each.test}
    failures += [each for each in lost_tests(change) if jobs.family(each.job) not in cut_short]

    def is_unstable(job: str) -> bool:
        """If the change may have listed the job itself, also require a failure on trunk."""
        on_trunk = families[jobs.family(job)]
        is_borne_out = any(record.has_failures or unexplained_log(record) for record in on_trunk)
        return jobs.matches(job, policy.unstable_jobs) and (
            is_borne_out or not change.may_set_rules
        )

    unstable = Ruling("unstable", "The settings list this job as unstable.", "none")
    failures = [replace(f, ruling=unstable) if is_unstable(f.job) else f for f in failures]
    failures.sort(key=lambda each: (CLASSES.index(each.ruling.kind), each.job, each.test or ""))
    return Triage(commit, lineage.base, (*sorted(own),), (*failures,), (*retried,), (*_notes(own),))


def _notes(own: Mapping[str, Sequence[Record]]) -> Iterator[str]:
    for job, attempts in own.items():
        paths = [file.path for file in attempts[-1].files]
        if len(paths) > len({*paths}) and attempts[-1].has_failures:
            yield (
                f"One attempt of {job} has two files of the same name, and a failure in either "
                "counts. Give a retry its --attempt, and each leg of a matrix its --job."
            )


class _JobTriage:
    def __init__(
        self, attempts: Sequence[Record], trunk: Trunk, quarantine: Quarantine, change: ChangeFacts
    ) -> None:
        self.change = change
        self.attempts, self.trunk, self.quarantine = attempts, trunk, quarantine
        self.name, self.latest = trunk.job, attempts[-1]
        self.silent = {record.run for record in attempts if passes_unnamed(record)}
        self.sources = {record.run: _source(record) for record in attempts}
        failing = (e.test for record in attempts for e in record.entries.values() if e.signatures)
        self.tries = {test: self._tries(test) for test in dict.fromkeys(failing)}

    def failures(self, reruns: Mapping[str, Rerun]) -> list[Triaged]:
        found = []
        for test, tries in self.tries.items():
            if tries[-1][1].status == Status.FAILED:
                found.append(self._triaged(test, reruns.get(test)))
            elif tries[-1][1].status == Status.REPEATED:
                found += self._doubtful_retry(test)
        return [*found, *self._own_failure(found)]

    def retried(self) -> list[Triaged]:
        passed = (
            test for test, tries in self.tries.items() if tries[-1][1].status < Status.REPEATED
        )
        return [self._triaged(test, None) for test in passed]

    def _tries(self, test: str) -> list[tuple[Record, Entry]]:
        """Return the test's tries. An attempt that skips or omits it undoes no earlier failure."""
        found: list[tuple[Record, Entry]] = []
        for record in self.attempts:
            entry = record.entries.get(test)
            if entry and (entry.status != Status.SKIPPED or not found):
                found.append((record, entry))
            elif (
                not entry
                and found
                and record.run in self.silent
                and got_as_far(record, found[0][0])
            ):
                found.append((record, Entry(test, Status.PASSED)))
        return found

    def _doubtful_retry(self, test: str) -> list[Triaged]:
        found, usual = self._triaged(test, None), self.trunk.nearest(test, self.trunk.before)
        if not found.blocks or (usual and shares_its_name(usual.entries)):
            return [found]
        evidence = (
            "It fails and then passes in one report: on a retry, or as two tests of one name."
        )
        return [replace(found, ruling=Ruling("unknown", evidence, "retry"))]

    def _triaged(self, test: str, rerun: Rerun | None) -> Triaged:
        failed = [(record, entry) for record, entry in self.tries[test] if entry.signatures]
        in_a_row = [entry for _, entry in failed if entry.status == Status.FAILED]
        has_passed = any(Status.SKIPPED < e.status < Status.FAILED for _, e in self.tries[test])
        signatures = [*dict.fromkeys(s for _, entry in failed[::-1] for s in entry.signatures)]
        signature, ruling = rule_on(
            test, signatures, [] if has_passed else in_a_row, self.trunk, rerun
        )
        if ruling.kind == "flaky" and not has_passed and self._always_fails(test, signature):
            evidence = "It is flaky on trunk, but a diagnosis on this commit found it broken."
            ruling = Ruling("new", evidence, "fix", ruling.commits)
        if any(test in file.order_dependent for file in failed[-1][0].files):
            evidence = f"It depends on the order, since it passes alone. {ruling.evidence}"
            ruling = replace(ruling, evidence=evidence)
        if listed := self.quarantine.entry_for(test):
            ruling = self._in_quarantine(test, signature, listed) or ruling
        return Triaged(self.name, test, str(signature), ruling, self.sources[failed[-1][0].run])

    def _always_fails(self, test: str, signature: Signature) -> bool:
        """Return whether a diagnosis found the test broken with this same exception."""
        if (exception := self.change.broken.get(test)) is None:
            return False
        return not (exception and signature.exception) or signature.exception.endswith(exception)

    def _in_quarantine(self, test: str, failure: Signature, entry: Quarantined) -> Ruling | None:
        known = {each for results in self.trunk.record_of(test) for each in results.signatures}
        if self.change.may_set_rules and not known:  # The change may have listed it itself.
            return None
        evidence = f"It is in the quarantine: {entry.reason}"
        if not self.trunk.records or is_generic(failure) or same_as(failure, known):
            return Ruling("quarantined", evidence, "none")
        return Ruling(
            "quarantined", f"This error is new: trunk has not had it. {evidence}", "diagnose"
        )

    def _own_failure(self, of_tests: Sequence[Triaged]) -> Iterator[Triaged]:
        """Yield the job's own failure, if its failing tests may not be all that went wrong."""
        if (file := unexplained_log(self.latest)) and file.ending:
            ruling = rule_on_ending(file.ending, self.attempts, self.trunk)
            where = f"{file.path}:{file.ending.number}" if file.ending.number else ""
            yield Triaged(self.name, None, file.ending.line, ruling, where)
        elif not any(each.blocks for each in of_tests) and (gap := self._gap()):
            evidence = f"{gap}, so a failure may be missing."
            yield Triaged(self.name, None, "", Ruling("unknown", evidence, "retry"))

    def _gap(self) -> str:
        if gaps := self.latest.gaps:
            return f"{gaps[0].path} {gaps[0].gap}"
        if self.latest.is_green and not self.latest.cases:
            return ""
        if not self.latest.cases and not any(file.format == "run" for file in self.latest.files):
            return "Its reports hold no test"
        # A retry may run only what failed, and then an earlier attempt must have run the rest.
        whole = [record for record in self.attempts if has_finished(record)] or [self.latest]
        largest, usual = max(whole[::-1], key=lambda each: each.cases), self.trunk.usual_size
        # Shards hold as many tests as their times allow, and may hold none.
        share = 0 if any(file.sharding for file in largest.files) else self.trunk.policy.least_share
        if self.trunk.may_have_stopped(largest) or largest.cases < usual * share - FEW_REMOVED:
            return f"It ran {largest.cases:,} of the {usual:,} tests that it runs on trunk"
        return ""


def _source(record: Record) -> str:
    """Return the file that reports the run's failures, if there is only one."""
    sources = [file.path for file in record.files if file.counts.failed or file.counts.error]
    return sources[0] if len(sources) == 1 else ""
