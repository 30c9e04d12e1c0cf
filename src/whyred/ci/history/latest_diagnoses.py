"""Pick the diagnosis to show for a test that has several."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history.model import StoredDiagnosis
from whyred.diagnosis.document import DiagnosisDocument, FailureEntry, decode_diagnosis
from whyred.reports.similarity import without_numbers


def latest_by_test(newest_first: Iterable[StoredDiagnosis]) -> dict[str, StoredDiagnosis]:
    by_test = grouped(newest_first, lambda each: each.test)
    return {test: with_patch(some) for test, some in by_test.items()}


def with_patch(newest_first: Sequence[StoredDiagnosis]) -> StoredDiagnosis:
    """Return the latest. If it has no verified patch, it gets one of the same cause and error."""
    latest = newest_first[0]
    if not newest_first[1:] or not (own := decode_diagnosis(latest.document)):
        return latest
    for stored in newest_first:
        found = decode_diagnosis(stored.document)
        if found and found.fix and found.fix.verified and _key(found) == _key(own):
            return replace(latest, document=latest.document | {"fix": stored.document["fix"]})
    return latest


def _key(found: DiagnosisDocument) -> tuple[str | None, ...]:
    failure = found.failure or FailureEntry()
    return *found.root, failure.exception, without_numbers(failure.message or "")
