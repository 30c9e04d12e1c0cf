"""Work out a test's results on one commit, and whether a run's reports are complete."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from whyred.ci.history import legs
from whyred.ci.history.model import Record
from whyred.reports.contents import Ending, Entry, Signature, Status, Summary

_WORD = re.compile(r"\w+")


class CommitResults(Struct, frozen=True):
    """The results of one test in one job on one commit, over all attempts."""

    commit: str
    job: str
    entries: tuple[Entry, ...]

    @property
    def signatures(self) -> list[Signature]:
        return [signature for entry in self.entries for signature in entry.signatures]

    @property
    def has_passed(self) -> bool:
        return any(entry.status != Status.FAILED for entry in self.entries)


def results_by_job(records: Sequence[Record], test: str) -> dict[str, CommitResults]:
    """Return a test's results by job, from one commit's records. Skips are left out."""
    named, silent = defaultdict[str, list[Record]](list), defaultdict[str, list[Record]](list)
    for record in records:
        entry = record.entries.get(test)
        if entry and entry.status != Status.SKIPPED:
            named[record.run.job].append(record)
        elif not entry and passes_unnamed(record):
            silent[record.run.job].append(record)

    def of_job(job: str) -> CommitResults:
        """Return the worst leg's results, since a pass in another leg is not a retry."""
        found = (of_leg(job, tries) for tries in legs.tries_by_leg(named[job]).values())
        return max(found, key=lambda each: (not each.has_passed, bool(each.signatures)))

    def of_leg(job: str, tries: list[Record]) -> CommitResults:
        passes = [each for each in silent[job] if all(got_as_far(each, r) for r in tries)]
        entries = [*(r.entries[test] for r in tries), *[Entry(test, Status.PASSED)] * len(passes)]
        return CommitResults(records[0].run.commit, job, tuple(entries))

    # If no report names the test, any shard that omits its passes may have run it.
    return {job: of_job(job) for job in list(named or silent)}


def passes_unnamed(record: Record) -> bool:
    """Return whether a test that the record does not mention has most likely passed."""
    names_passes = any(file.names_passes and file.counts.cases for file in record.files)
    return not names_passes and (record.is_whole or (record.is_green and not record.gaps))


def got_as_far(record: Record, other: Record) -> bool:
    """Return False if an early failure may have kept `record` from running all of `other`."""
    if not record.cases:  # Only its status is known, and another build may run other tests.
        return bool(record.run.build) and record.run.build == other.run.build
    return not record.has_failures or record.cases >= other.cases


def shares_its_name(entries: Iterable[Entry]) -> bool:
    """Return whether several cases have this name, as several passes in one run show."""
    return any(entry.status == Status.PASSED and entry.tries > 1 for entry in entries)


def without_false_retries(record: Sequence[CommitResults]) -> list[CommitResults]:
    """Count a failure and then a pass as a failure if several cases share the name."""

    def strictly(entry: Entry) -> Entry:
        return replace(entry, status=Status.FAILED) if entry.status == Status.REPEATED else entry

    if not shares_its_name(entry for each in record for entry in each.entries):
        return list(record)
    return [replace(each, entries=tuple(map(strictly, each.entries))) for each in record]


def isolated_failures(
    line: Sequence[CommitResults], undone: Collection[str]
) -> list[CommitResults]:
    """Return the results that failed on a single commit between two passes.

    `line` is in trunk's order. `undone` holds the commits that were reverted or corrected, whose
    failures need no flake to explain them.
    """
    return [
        middle
        for first, middle, last in zip(line, line[1:], line[2:], strict=False)
        if first.has_passed and last.has_passed
        if not middle.has_passed and middle.commit not in undone
    ]


def unexplained_log(record: Record) -> Summary | None:
    """Return the log whose ending the run's failing tests do not explain."""
    return next(
        (f for f in record.files if f.ending and not _is_explained(f.ending, f, record)), None
    )


def has_finished(record: Record) -> bool:
    return (record.is_whole or record.is_green) and not unexplained_log(record)


def _is_explained(ending: Ending, file: Summary, record: Record) -> bool:
    if ending.kind == "test" and not (file.counts.failed or file.counts.error):
        words = set(_WORD.findall(ending.line))
        names = (e.test.rpartition("::")[2] for e in record.entries.values() if e.signatures)
        return any(
            words.issuperset(_WORD.findall(name.partition("[")[0]) or [""]) for name in names
        )
    if ending.kind in ("test", "exit"):
        return record.has_failures
    return not ending.is_sure and record.is_whole  # Passing tests print errors too.
