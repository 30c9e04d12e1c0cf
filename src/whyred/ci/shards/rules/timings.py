"""Derive test times, the slow list and memory warnings from the history's records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median

from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.shards.model import Measurement, MemoryWarning
from whyred.core.ids import identity
from whyred.reports.contents import Entry, Status

SAMPLES = 3  # The median of three ignores one outlier.
LATEST_COMMITS = 3  # A test that ran on none of these counts as removed.
SLOW_WORDS = {"slow", "fast"}


def variant(job: str) -> str:
    """Return the name under which `test`, `test 2/4` and `test (slow)` share their times."""
    return " ".join(word for word in jobs.family(job).split() if word not in SLOW_WORDS)


def timings(records: Sequence[Record]) -> dict[str, Measurement]:
    """Measure tests from records, oldest first. Failures count only if a test never passed."""
    commits = defaultdict[str, dict[str, None]](dict)
    for record in records[::-1]:
        commits[jobs.family(record.run.job)][record.run.commit] = None
    recent = {(job, c) for job, some in commits.items() for c in list(some)[:LATEST_COMMITS]}
    fresh = (r for r in records if (jobs.family(r.run.job), r.run.commit) in recent)
    present = {test for record in fresh for test in record.entries}
    return {test: _measure(some) for test, some in _by_test(records).items() if test in present}


def _measure(entries: Sequence[Entry]) -> Measurement:
    times = _passing(entries)[-SAMPLES:] or [max(e.seconds / max(e.tries, 1) for e in entries)]
    peaks = [entry.memory for entry in entries if entry.memory][-SAMPLES:]
    return Measurement(median(times), max(peaks, default=0))


def slow_list(
    records: Sequence[Record], enter: float, leave: float, start: Iterable[str] | None = None
) -> set[str]:
    """Update `start`, or the latest run's list. A test leaves only once measured as quick."""
    lists = [file.slowness.tests for r in records for file in r.files if file.slowness]
    if start is None:
        start = lists[-1] if lists else ()
    slow = {identity(test): test for test in start}
    for test, entries in _by_test(records).items():
        times = _passing(entries)
        for end in range(min(SAMPLES, len(times)), len(times) + 1) if times else ():
            if (seconds := median(times[max(end - SAMPLES, 0) : end])) > enter:
                slow[identity(test)] = test
            elif seconds < leave:
                slow.pop(identity(test), None)
    return set(slow.values())


def memory_warnings(
    sizes: Mapping[str, int], by_job: Mapping[str, Sequence[Record]]
) -> Iterator[MemoryWarning]:
    """Yield the tests that exceed a runner's memory, using other jobs' peaks where needed."""
    measured = {job: timings(records) for job, records in by_job.items()}
    worst: dict[str, tuple[int, str]] = {}
    for job, some in measured.items():
        for test, timing in some.items():
            worst[test] = max(worst.get(test, (0, "")), (timing.memory, job))
    for pattern, size in sizes.items():
        own = [job for job in by_job if jobs.matches(job, [pattern])]
        entries = _by_test(record for job in own for record in by_job[job])
        for test in sorted(worst, key=worst.__getitem__, reverse=True):
            peaks = [(measured[job][test].memory, job) for job in own if test in measured[job]]
            memory, source = max(peaks) if any(peak for peak, _ in peaks) else worst[test]
            is_skipped = test in entries and all(e.status == Status.SKIPPED for e in entries[test])
            if memory > size and not is_skipped:
                yield MemoryWarning(pattern, size, test, memory, source)


def _by_test(records: Iterable[Record]) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for record in records:
        for test, entry in record.entries.items():
            found[test].append(entry)
    return found


def _passing(entries: Iterable[Entry]) -> list[float]:
    """Return the times of passes, except the zeros from pytest's log, which gives no times."""
    return [e.seconds for e in entries if e.status == Status.PASSED and e.seconds]
