"""The one function that says which of a commit's failures are its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from msgspec.structs import replace

from whyred.model.history import Entry, Record, Status, Summary
from whyred.model.triage import BLOCKING, Lineage, Policy, Rerun, Ruling, Triage, Triaged, short
from whyred.policy import jobs
from whyred.policy.deaths import rule_on_ending, telling_file
from whyred.policy.excuses import rule_on
from whyred.policy.trunk import Trunk, in_window, passes_unnamed

FEW_REMOVED = 5  # Tests that a change may well remove
CLASSES = (*BLOCKING, "broken-trunk", "flaky", "unstable")


def triage(
    commit: str,
    lineage: Lineage,
    records: Iterable[Record],
    policy: Policy,
    reruns: Mapping[str, Rerun] = MappingProxyType({}),
) -> Triage:
    """Records that are neither of the commit nor of its lineage's window are ignored."""
    by_run = {record.run: record for record in records}
    own, families = defaultdict(list), defaultdict(list)
    for record in jobs.in_sequence(r for r in by_run.values() if r.run.commit == commit):
        own[record.run.job].append(record)
    now = max((run.at for run in by_run if run.commit == commit), default=0)
    for run in in_window((run for run in by_run if run.commit != commit), lineage, policy, now):
        families[jobs.family(run.job)].append(by_run[run])
    failures, retried = list(_missing(commit, list(own), policy)), []
    for name, attempts in own.items():
        job = _Job(attempts, Trunk(name, families[jobs.family(name)], lineage, policy))
        found = job.failures(reruns)
        if jobs.matches(name, policy.unstable_jobs):
            unstable = Ruling("unstable", "The settings list this job as unstable.", "none")
            found = [replace(each, ruling=unstable) for each in found]
        failures += found
        retried += job.retried()
    failures.sort(key=lambda each: (CLASSES.index(each.ruling.kind), each.job, each.test or ""))
    shards = jobs.missing_shards(own).items()
    notes = tuple(f"Of the job of {job}, only {some} have reported." for job, some in shards)
    return Triage(commit, lineage.base, tuple(sorted(own)), (*failures,), (*retried,), notes)


def _missing(commit: str, reported: Sequence[str], policy: Policy) -> Iterator[Triaged]:
    def missing(job: str, evidence: str) -> Triaged:
        return Triaged(job, None, "", Ruling("unknown", evidence, "ingest"))

    for pattern in policy.required_jobs:
        found = [job for job in reported if jobs.matches(job, [pattern])]
        if not found:
            yield missing(pattern, "This job is required, and has not reported.")
        for job, some in jobs.missing_shards(found).items():
            yield missing(job, f"This job is required, and only {some} have reported.")
    if not (reported or policy.required_jobs):
        yield missing("", f"The history has no results for {short(commit)}.")


class _Job:
    def __init__(self, attempts: Sequence[Record], trunk: Trunk) -> None:
        self.attempts, self.trunk, self.name = attempts, trunk, trunk.job
        self.latest = attempts[-1]
        failing = (e.test for record in attempts for e in record.entries.values() if e.signatures)
        self.tries = {test: self._tries(test) for test in dict.fromkeys(failing)}

    def failures(self, reruns: Mapping[str, Rerun]) -> list[Triaged]:
        found = [
            self._triaged(test, reruns.get(test))
            for test, tries in self.tries.items()
            if self._has_failed(tries[-1][1])
        ]
        return [*found, *self._own_failure(found)]

    def retried(self) -> list[Triaged]:
        tests = (test for test, tries in self.tries.items() if not self._has_failed(tries[-1][1]))
        return [self._triaged(test, None) for test in tests]

    def _tries(self, test: str) -> list[tuple[Record, Entry]]:
        """An attempt that skips the test, or leaves it out, does not undo an earlier failure."""
        found: list[tuple[Record, Entry]] = []
        for record in self.attempts:
            entry = record.entries.get(test)
            if entry and (entry.status != Status.SKIPPED or not found):
                found.append((record, entry))
            elif not entry and found and passes_unnamed(record):
                found.append((record, Entry(test, Status.PASSED)))
        return found

    def _has_failed(self, entry: Entry) -> bool:
        if entry.status != Status.FLAKY:
            return entry.status == Status.FAILED
        # A name that passes several times in one run is several cases, and this was no retry.
        usual = self.trunk.nearest(entry.test, self.trunk.before)
        return bool(usual and any(e.status == Status.PASSED and e.tries > 1 for e in usual.entries))

    def _triaged(self, test: str, rerun: Rerun | None) -> Triaged:
        failed = [(record, entry) for record, entry in self.tries[test] if entry.signatures]
        record, entry = failed[-1] if failed else self.tries[test][-1]
        in_a_row = len(failed) if len(failed) == len(self.tries[test]) else 1
        signature, ruling = rule_on(test, entry.signatures, in_a_row, self.trunk, rerun)
        sources = [file.path for file in record.files if file.counts.failed or file.counts.error]
        source = sources[0] if len(sources) == 1 else ""
        return Triaged(self.name, test, str(signature), ruling, source)

    def _own_failure(self, of_tests: Sequence[Triaged]) -> Iterator[Triaged]:
        """Whatever keeps the failing tests from being the whole story."""
        if (file := telling_file(self.latest)) and file.ending:
            ruling = rule_on_ending(file.ending, self.attempts, self.trunk)
            where = f"{file.path}:{file.ending.number}"
            yield Triaged(self.name, None, file.ending.line, ruling, where)
        elif not any(each.blocks for each in of_tests) and (gap := self._gap(bool(of_tests))):
            evidence = f"{gap}, so a failure may be missing."
            yield Triaged(self.name, None, "", Ruling("unknown", evidence, "retry"))

    def _gap(self, has_failures: bool) -> str:
        latest = self.latest
        if gaps := latest.gaps:
            return f"{gaps[0].path} {gaps[0].gap}"
        if not latest.cases:
            return "Its reports hold no test"
        if not has_failures:
            return ""
        # A report does not say that the run stopped at its first failure.
        size = max(record.cases for record in self.attempts)
        usual, may_have_stopped = self.trunk.usual_size(), any(map(_ends_on_failure, latest.files))
        if size < (usual if may_have_stopped else usual / 2) - FEW_REMOVED:
            return f"It ran {size:,} tests, where trunk runs {usual:,}"
        return ""


def _ends_on_failure(file: Summary) -> bool:
    return file.ends_on_failure and file.format != "log"  # A log does say.
