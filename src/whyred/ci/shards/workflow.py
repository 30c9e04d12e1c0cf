"""Load each job's latest times from the history, and plan shards and slow lists from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.history.opening import opened
from whyred.ci.history.reading import Reader
from whyred.ci.shards import slow_file
from whyred.ci.shards.model import Measurement, MemoryWarning, Plan, SlowMode
from whyred.ci.shards.rules import planning, timings
from whyred.ci.shards.slow_file import SlowLists
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.ids import identity
from whyred.core.settings import Settings, parse_duration, parse_size
from whyred.reports.contents import Run

MOST_RUNS, COMMITS_PER_JOB = 5000, 6


@dataclass(frozen=True)
class Planned:
    plan: Plan
    slow: dict[str, float | None]  # With their seconds
    memory_warnings: list[MemoryWarning]
    notes: list[str]


def plan(
    project: Path,
    settings: Settings,
    job: str | None,
    mode: SlowMode,
    *,
    count: int | None,
    target: float | None,
) -> Planned:
    sizes = {name: parse_size(size) for name, size in settings.runners.items()}
    by_job = _recent(project, settings, None if sizes or mode == "only" else job)
    own, notes = _records_for(job, by_job)
    measured, slow = timings.timings(own), _slow(project, by_job, own, settings, job, mode)
    keys, times = set(map(identity, slow)), dict(measured)
    if mode == "only":
        measured = timings.timings(_merged(by_job)) | measured
        times = {test: timing for test, timing in measured.items() if identity(test) in keys}
    elif mode == "skip":
        times |= {test: Measurement(0) for test in measured if identity(test) in keys}
    made = (
        planning.plan_for_target(times, target) if target else planning.make_plan(times, count or 1)
    )
    longest = max(times, key=lambda test: times[test].seconds, default=None)
    if target and longest and times[longest].seconds > target:
        notes.append(f"{longest} alone takes longer than the target.")
    if sizes and not any(
        t.memory for some in by_job.values() for t in timings.timings(some).values()
    ):
        notes.append("The history has no memory to check runners by: only `whyred run` records it.")
    listed = {test: measured[test].seconds if test in measured else None for test in slow}
    return Planned(
        replace(made, slow=slow), listed, list(timings.memory_warnings(sizes, by_job)), notes
    )


def slow_tests(project: Path, settings: Settings, job: str, mode: SlowMode) -> tuple[str, ...]:
    by_job = _recent(project, settings, None if mode == "only" else job)
    return _slow(project, by_job, _records_for(job, by_job)[0], settings, job, mode)


def measured_slow_lists(project: Path, settings: Settings, old: SlowLists) -> SlowLists:
    """Return the old lists, updated with the times measured on trunk."""
    by_job, lists = _recent(project, settings, None), dict(old)
    for variant in {timings.variant(job) for job in by_job}:
        landed = [r for r in _records_for(variant, by_job)[0] if r.run.branch == settings.trunk]
        slow = timings.slow_list(landed, *_thresholds(settings), old.get(variant, ()))
        lists[variant] = tuple(sorted(slow))
    return {variant: tests for variant, tests in lists.items() if tests}


def _thresholds(settings: Settings) -> tuple[float, float]:
    enter = parse_duration(settings.slow.enter)
    leave = parse_duration(settings.slow.leave) if settings.slow.leave else 0.75 * enter
    if leave > enter:
        raise UsageError("slow.leave is longer than slow.enter", "correct it in the settings")
    return enter, leave


def _slow(
    project: Path,
    by_job: Mapping[str, Sequence[Record]],
    own: Sequence[Record],
    settings: Settings,
    job: str | None,
    mode: SlowMode,
) -> tuple[str, ...]:
    """Return the slow tests. `only` merges all jobs' lists, so that no skipped test goes unrun."""
    if settings.slow.file:
        lists = slow_file.read(project / settings.slow.file).items()
        chosen = (
            tests for name, tests in lists if mode == "only" or not job or _is_variant(name, job)
        )
        return tuple(sorted({test for tests in chosen for test in tests}))
    enter, leave = _thresholds(settings)
    variants = {timings.variant(job) for job in by_job} if mode == "only" else ()
    groups = [own, *(_records_for(each, by_job)[0] for each in variants)]
    return tuple(sorted(set().union(*(timings.slow_list(each, enter, leave) for each in groups))))


def _recent(project: Path, settings: Settings, job: str | None) -> dict[str, list[Record]]:
    """Return the records of each job family, oldest first; only those of `job` if it has any."""
    with opened(settings.db, project) as store, store.reading() as connection:
        reader = Reader(connection)
        families = grouped(reader.latest_runs(MOST_RUNS), lambda run: jobs.family(run.job))
        own = [some for some in families.values() if job and _is_variant(some[0].job, job)]
        trunk = git.trunk_names(project, settings.trunk)
        chosen = (_latest_on_trunk(some, trunk) for some in own or families.values())
        return {runs[0].job: reader.whole_records(runs[::-1]) for runs in chosen}


def _latest_on_trunk(runs: Sequence[Run], names: Sequence[str]) -> list[Run]:
    """Prefer trunk's runs, so that a change under review cannot affect other changes' tests."""
    landed = [run for run in runs if run.pull_request is None]
    runs = [run for run in landed if run.branch in names] or landed or runs
    commits = list(dict.fromkeys(run.commit for run in runs))[:COMMITS_PER_JOB]
    return [run for run in runs if run.commit in commits]


def _records_for(
    job: str | None, by_job: Mapping[str, Sequence[Record]]
) -> tuple[list[Record], list[str]]:
    own = {
        name: some for name, some in by_job.items() if job is not None and _is_variant(name, job)
    }
    if not by_job:
        return [], ["The history has no times yet, so tests are split by count."]
    is_mixed = not own and (job or len({*map(timings.variant, by_job)}) > 1)
    lack = f"The history has no job {job!r}" if job else "No --job is named"
    return _merged(own or by_job), [f"{lack}, so the times are from all jobs."] if is_mixed else []


def _is_variant(one: str, other: str) -> bool:
    return timings.variant(one) == timings.variant(other)


def _merged(by_job: Mapping[str, Sequence[Record]]) -> list[Record]:
    return sorted((record for some in by_job.values() for record in some), key=lambda r: r.run.at)
