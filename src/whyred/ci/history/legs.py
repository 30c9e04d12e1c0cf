"""Runs of one job that differ in pytest's arguments or interpreter, and so are not retries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from whyred.ci.history.model import Record


def of_jobs(jobs: Mapping[str, Sequence[Record]]) -> Iterator[tuple[str, str, list[Record]]]:
    """Each job's name, with each of its legs and that leg's tries."""
    for job, records in jobs.items():
        for leg, tries in tries_by_leg(records).items():
            yield job, leg, tries


def tries_by_leg(records: Sequence[Record]) -> dict[str, list[Record]]:
    """From one job's records on one commit, the tries of each leg that has had any trouble.

    A record that does not state its leg, such as JUnit XML, counts as a try of each.
    """
    legs = {leg for record in records for leg in _legs(record)}
    if len(legs) < 2:
        return {min(legs, default=""): [*records]}
    failing = {leg for record in records for leg in _failing_legs(record)}
    found = {leg: [each for each in records if _has_run(each, leg)] for leg in sorted(failing)}
    return found or {"": [*records]}


def evidence_for(leg: str, records: Iterable[Record]) -> list[Record]:
    """Where a commit lacks that leg, the job's others stand in, since its command may change."""
    groups = defaultdict[tuple[str, str], list[Record]](list)
    for record in records:
        groups[record.run.commit, record.run.job].append(record)
    return [
        record
        for group in groups.values()
        for record in [each for each in group if _has_run(each, leg)] or group
    ]


def _legs(record: Record) -> list[str]:
    return [file.leg for file in record.files if file.leg]


def _failing_legs(record: Record) -> list[str]:
    """Legs that share an attempt share its entries, so only their files tell which one failed."""
    failing = [f.leg for f in record.files if f.leg and (f.counts.failed or f.gap or f.ending)]
    has_errors = any(entry.signatures for entry in record.entries.values())
    return failing or (_legs(record) if has_errors else [])


def _has_run(record: Record, leg: str) -> bool:
    """A run that died early states only the start of its leg's name."""
    legs = _legs(record)
    return not legs or any(each.startswith(leg) or leg.startswith(each) for each in legs)
