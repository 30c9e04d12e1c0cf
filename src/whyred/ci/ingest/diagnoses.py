"""Store the diagnoses that a command has just made."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from whyred.ci.history import pending_diagnoses
from whyred.ci.history.model import StoredDiagnosis
from whyred.core import origin
from whyred.core.origin.model import Origin
from whyred.reports.signatures import storable_json


def findings_of(hunt: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a hunt's findings. Those that its one patch cures get that patch."""
    patch = {"fix": hunt["fix"]} if hunt.get("fix") else {}
    return [each | patch if each.get("fixed") else each for each in hunt.get("findings") or ()]


def store_diagnoses(
    project: Path, address: str | None, documents: Iterable[dict[str, Any]]
) -> None:
    """Store the confirmed diagnoses, each with its replay."""
    confirmed = [storable_json(each) for each in documents if each["confirmed"]]
    commit = (origin.origin(project, Origin()).commit or "") if confirmed else ""
    stored = [StoredDiagnosis.on(commit, time.time(), each) for each in confirmed]
    if address and stored:
        from whyred.ci.history.opening import opened  # Slow to import
        from whyred.ci.history.writing import add_diagnosis

        with opened(address, project, create=True) as store:
            for each in stored:
                add_diagnosis(store, each)
    else:
        for each in stored:
            pending_diagnoses.put(project, each)
