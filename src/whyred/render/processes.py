"""The victim's processes, for people and as JSON."""

from typing import Any

from whyred.model.processes import Descendant, Ending
from whyred.render.text import Row


def as_document(process: Descendant) -> dict[str, Any]:
    return {}


def ending_document(ending: Ending) -> dict[str, Any]:
    return {}


def rows(processes: tuple[Descendant, ...], endings: tuple[Ending, ...]) -> list[Row]:
    return []
