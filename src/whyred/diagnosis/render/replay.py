"""The outcome of `whyred replay`, as text and as JSON."""

from typing import Any

import msgspec

from whyred.core.text import plain
from whyred.diagnosis.render.report import failure_entry, failure_lines
from whyred.trials.model.trial import Outcome


def as_text(victim: str, outcome: Outcome) -> str:
    details = failure_lines(outcome.failure) if outcome.failure else filter(None, [outcome.reason])
    return "\n  ".join(map(plain, [f"{outcome.status.upper()} {victim}", *details]))


def as_document(victim: str, outcome: Outcome) -> dict[str, Any]:
    failure = msgspec.to_builtins(failure_entry(outcome.failure))
    return {"format": 1, "test": victim, "outcome": outcome.status, "failure": failure}
