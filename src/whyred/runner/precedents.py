"""What trunk has shown of a run's failures. A history that is out of reach shows nothing."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from whyred import ci
from whyred.model.aliases import tagged
from whyred.model.errors import UsageError
from whyred.model.executions import Precedent, Result
from whyred.model.history import Record, Run
from whyred.model.secrets import masked
from whyred.model.trends import Line
from whyred.policy import flakiness, jobs
from whyred.policy.quarantine import covers, is_broken
from whyred.settings import Settings
from whyred.trends import workflow as trends
from whyred.triage.workflow import triage


def precedents(
    project: Path, settings: Settings, job: str, failures: Mapping[int, Result]
) -> dict[int, Precedent]:
    """Return, by slot, those that have failed the same way in this job on trunk."""
    scope = trends.Scope(project, settings)
    try:
        with trends.window(scope) as (reader, runs):
            trunk = trends.trunk_line(scope, runs)
            landed, family = set(trunk.commits), jobs.family(job)
            runs = [run for run in runs if run.commit in landed and jobs.family(run.job) == family]
            failing = reader.failing_tests(runs)
            stored = {
                slot: (key, name)
                for slot, result in failures.items()
                for key, name in reader.tests_named(result.test, 1).items()
                if key in failing and covers(tagged(result.test), name)
            }
            records = reader.records(runs, dict(stored.values()))
    except UsageError:
        return {}
    return {
        slot: _precedent(name, records, trunk)
        for slot, (_, name) in stored.items()
        if _has_failed_alike(failures[slot], name, records)
    }


def _has_failed_alike(result: Result, name: str, records: Iterable[Record]) -> bool:
    ours = (problem.signature for each in result.failures for problem in each.problems)
    theirs = (
        s for record in records if name in record.entries for s in record.entries[name].signatures
    )
    return not {*map(flakiness.kind_of, map(masked, ours))}.isdisjoint(
        map(flakiness.kind_of, theirs)
    )


def _precedent(name: str, records: Sequence[Record], trunk: Line) -> Precedent:
    flaky = flakiness.measure(name, records, trunk)
    failed, runs = (flaky.failed, flaky.runs) if flaky else (0, 0)
    return Precedent(failed, runs, is_broken(name, records, trunk.commits))


def shared_with_trunk(
    project: Path, settings: Settings, origin: ci.Origin, run: Run, tests: Iterable[str]
) -> dict[str, str]:
    """Return the evidence for each of these failures of a stored run that triage lays on trunk."""
    try:
        failures = triage(project, settings, origin, None).failures
    except UsageError:
        return {}
    return {
        test: each.ruling.evidence
        for test in tests
        for each in failures
        if each.job == run.job and each.ruling.kind in ("broken-trunk", "flaky")
        if covers(test, each.test or "")
    }
