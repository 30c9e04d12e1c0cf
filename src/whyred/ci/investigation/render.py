"""What `whyred investigate` has found, as text and as JSON."""

from typing import Any

import msgspec

from whyred.ci.investigation.model import Investigation
from whyred.core.text import plain
from whyred.diagnosis.document import DiagnosisDocument
from whyred.diagnosis.render.comment import headline


def as_document(done: Investigation) -> dict[str, Any]:
    undiagnosed = [{"test": test, "reason": reason} for test, reason in done.undiagnosed.items()]
    diagnoses = msgspec.to_builtins(done.diagnoses)
    return {"format": 1, "diagnoses": diagnoses, "undiagnosed": undiagnosed, "notes": done.notes}


def as_text(done: Investigation) -> str:
    left = (f"{test} is not diagnosed: {reason}." for test, reason in done.undiagnosed.items())
    lines = [*map(_line, done.diagnoses), *left, *done.notes]
    return "\n".join(map(plain, lines)) or "There is nothing to investigate."


def _line(found: DiagnosisDocument) -> str:
    if found.replayed:
        return f"The replay of {found.test} has {found.replayed}."
    patch = " It has a verified patch." if found.fix and found.fix.verified else ""
    return f"{found.test} {headline(found)}{patch}"
