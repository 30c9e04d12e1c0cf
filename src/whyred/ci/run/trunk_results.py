"""Look up a run's failures on trunk. An unreachable history gives no results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.quarantine.rules import covers, is_broken
from whyred.ci.trends import rules
from whyred.ci.trends import workflow as trends
from whyred.ci.trends.model import TrunkHistory
from whyred.ci.triage.workflow import triage
from whyred.core.errors import UsageError
from whyred.core.origin.model import Origin
from whyred.core.secrets.aliases import tagged
from whyred.core.secrets.masking import masked
from whyred.core.settings import Settings
from whyred.reports.contents import Run
from whyred.reports.run_record import Precedent, RecordedTest


def precedents(
    project: Path, settings: Settings, job: str, failures: Mapping[int, RecordedTest]
) -> dict[int, Precedent]:
    """Return, by slot, trunk's record of the tests that failed the same way in this job."""
    scope = trends.HistoryScope(project, settings)
    try:
        with trends.window(scope) as (reader, runs):
            trunk = trends.trunk_history(scope, runs)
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


def _has_failed_alike(result: RecordedTest, name: str, records: Iterable[Record]) -> bool:
    ours = (problem.signature for each in result.failures for problem in each.problems)
    theirs = (
        s for record in records if name in record.entries for s in record.entries[name].signatures
    )
    return not {*map(rules.kind_of, map(masked, ours))}.isdisjoint(map(rules.kind_of, theirs))


def _precedent(name: str, records: Sequence[Record], trunk: TrunkHistory) -> Precedent:
    flaky = rules.measure(name, records, trunk)
    failed, runs = (flaky.failed, flaky.runs) if flaky else (0, 0)
    return Precedent(failed, runs, is_broken(name, records, trunk.commits))


def shared_with_trunk(
    project: Path, settings: Settings, origin: Origin, run: Run, tests: Iterable[str]
) -> dict[str, str]:
    """Return the evidence for each of these failures that triage attributes to trunk."""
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
