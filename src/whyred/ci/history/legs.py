"""Tell apart the legs of a job: runs with other pytest arguments or another interpreter."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from whyred.ci.grouping import grouped
from whyred.ci.history.model import Record


def of_jobs(jobs: Mapping[str, Sequence[Record]]) -> Iterator[tuple[str, str, list[Record]]]:
    """Yield the job's name, the leg and the leg's tries, for each leg of each job."""
    for job, records in jobs.items():
        for leg, tries in tries_by_leg(records).items():
            yield job, leg, tries


def tries_by_leg(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Group one job's records on one commit by leg, keeping only legs that have failed.

    A record that does not state its leg, such as JUnit XML, counts as a try of every leg.
    """
    legs = {leg for record in records for leg in _legs(record)}
    if len(legs) < 2:
        return {min(legs, default=""): [*records]}
    failing = {leg for record in records for leg in _failing_legs(record)}
    found = {leg: [each for each in records if _has_run(each, leg)] for leg in sorted(failing)}
    return found or {"": [*records]}


def evidence_for(leg: str, records: Iterable[Record]) -> list[Record]:
    """Return the leg's records, or all of a job's where a commit lacks that leg.

    The fallback keeps trunk's evidence valid after the job's command changes.
    """
    groups = grouped(records, lambda record: (record.run.commit, record.run.job)).values()
    return [r for group in groups for r in [e for e in group if _has_run(e, leg)] or group]


def _legs(record: Record) -> list[str]:
    return [file.leg for file in record.files if file.leg]


def _failing_legs(record: Record) -> list[str]:
    """Return the legs that failed, judging by files since one attempt's legs share entries."""
    failing = [f.leg for f in record.files if f.leg and (f.counts.failed or f.gap or f.ending)]
    has_errors = any(entry.signatures for entry in record.entries.values())
    return failing or (_legs(record) if has_errors else [])


def _has_run(record: Record, leg: str) -> bool:
    """Compare legs by prefix, since a run that died early knows only the start of its leg."""
    legs = _legs(record)
    return not legs or any(each.startswith(leg) or leg.startswith(each) for each in legs)
