"""What became of a replayed victim."""

from typing import Any

from whyred.core.text import plain
from whyred.diagnosis.render.report import failure_document, failure_lines
from whyred.trials.model.trial import Outcome


def as_text(victim: str, outcome: Outcome) -> str:
    details = failure_lines(outcome.failure) if outcome.failure else filter(None, [outcome.reason])
    return "\n  ".join(map(plain, [f"{outcome.status.upper()} {victim}", *details]))


def as_document(victim: str, outcome: Outcome) -> dict[str, Any]:
    failure = failure_document(outcome.failure)
    return {"format": 1, "test": victim, "outcome": outcome.status, "failure": failure}
