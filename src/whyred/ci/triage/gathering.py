"""Load only the records that the rules will use, so that the store's size does not matter."""

from collections.abc import Collection, Iterable, Sequence

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.commit_results import passes_unnamed
from whyred.ci.history.model import Record
from whyred.ci.history.reading import Names, Reader
from whyred.ci.triage.model import Lineage
from whyred.ci.triage.rules import trunk
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Run, Status

MOST_FOLLOWED = 1000  # Tests, through the whole window


def gather(
    reader: Reader, own: list[Run], lineage: Lineage, policy: TriageRules, *, is_brief: bool = False
) -> list[Record]:
    """Return the commit's own records, and then trunk's."""
    failing = reader.failing_tests(own)
    found = reader.records(own, failing)
    if is_brief and have_all_passed(found):
        failing = {}
    families = {jobs.family(run.job) for run in own}
    around = set(trunk.around(lineage, policy))
    others = reader.runs_on(lineage.commits if failing else around)
    related = (run for run in others if jobs.family(run.job) in families)
    window = trunk.in_window(related, lineage, policy, max((run.at for run in own), default=0))
    # For a job with no failure, only its usual size matters.
    failing_families = {jobs.family(record.run.job) for record in found if record.entries}
    window = [r for r in window if r.commit in around or jobs.family(r.job) in failing_families]
    return [*found, *_of_trunk(reader, found, failing, window, lineage, around)]


def have_all_passed(records: Iterable[Record]) -> bool:
    return all(e.status < Status.REPEATED for record in records for e in record.entries.values())


def _of_trunk(
    reader: Reader,
    own: Sequence[Record],
    failing: Names,
    window: Sequence[Run],
    lineage: Lineage,
    around: Collection[str],
) -> list[Record]:
    """A test that has never failed on trunk needs only its nearest result."""
    failed = followed = failing.keys() & (reader.failing_tests(window) if failing else ())
    if len(failed) > MOST_FOLLOWED:  # That is a breakage, so follow only the known flakes.
        followed = failed & reader.failing_tests(window, then_passed=True).keys()
    at_base = reader.records([run for run in window if run.commit == lineage.base], failing)
    lacking = _without_result(own, at_base)
    unsettled = {key for key, test in failing.items() if test in lacking}
    after, commits = set(lineage.after), {run.commit for run in window}
    # Triage asks whether trunk passes again, and takes a test that a log does not name as passed.
    newest = next((c for c in reversed(lineage.after) if c in commits), None)
    quiet = reader.records(window, {}) if followed != failed else []
    with_failed = {record.run for record in quiet if passes_unnamed(record)}

    def side(run: Run) -> str:
        if run.commit == newest or run in with_failed:
            return "after"
        return "far" if run.commit not in around else "after" if run.commit in after else "before"

    wanted = {
        "after": unsettled | failed,
        "before": unsettled | followed,
        "far": followed,
    }
    sides = grouped((run for run in window if run.commit != lineage.base), side)
    names = {name: {key: failing[key] for key in keys} for name, keys in wanted.items()}
    return [*at_base, *(r for name in names for r in reader.records(sides[name], names[name]))]


def _without_result(own: Sequence[Record], at_base: Sequence[Record]) -> set[str]:
    """Return the tests that some run of their own job does not show at the base."""
    by_job = grouped(at_base, lambda record: record.run.job)
    return {
        test
        for record in own
        for other in by_job[record.run.job] or [Record(record.run, ())]
        for test in record.entries
        if test not in other.entries or other.entries[test].status == Status.SKIPPED
    }
