"""Read the confirmed diagnoses from the JSON output of `diagnose`, `hunt` or `run`."""

import json
from typing import Any

from whyred.ci.ingest.diagnoses import findings_of
from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.diagnosis.document import decode_diagnosis
from whyred.reports import text
from whyred.reports.signatures import storable_json
from whyred.reports.sources import InputFile

LARGEST, MOST = 64 * 2**20, 1000


def read_diagnoses(source: InputFile) -> list[dict[str, Any]]:
    """Return the file's confirmed diagnoses, or an empty list for any other kind of file."""
    if not source.name.lower().endswith(".json") or source.size > LARGEST:
        return []
    try:
        with source.open() as file:
            document = json.loads(text.decoded(file.read(LARGEST), source.name))
        found = findings_of(document) or document.get("diagnoses") or [document]
        return list(filter(_is_confirmed, storable_json(found[:MOST])))
    except (OSError, *UNREADABLE, AttributeError, TypeError, UsageError):
        return []


def _is_confirmed(document: Any) -> bool:
    found = decode_diagnosis(document)
    return bool(found and found.confirmed)
