"""Write the ids in a result as the project's runner does. We use pytest's form for all runners."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from whyred.core.code.fix import Fix
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.replay import PortableReplay

T = TypeVar("T")


def as_the_runner_spells(value: T, executor: TrialExecutor) -> T:
    """Return a copy with dotted ids in all of its text, for unittest and Django."""
    configuration = getattr(executor.runner, "configuration", None)
    if not (configuration and configuration.modules):
        return value
    files = "|".join(map(re.escape, sorted(configuration.modules, key=len, reverse=True)))
    ids = re.compile(rf"(?<![\w/.-])(?:{files})(?:::\w+)+")

    def spell(text: str) -> str:
        return (
            ids.sub(lambda found: configuration.spelled(found[0]), text) if "::" in text else text
        )

    spelled: T = _with_text(value, spell)
    return spelled


def spelling(announce: Callable[[T], None], executor: TrialExecutor) -> Callable[[T], None]:
    return lambda value: announce(as_the_runner_spells(value, executor))


def _with_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Struct) and not isinstance(value, Fix | PortableReplay):
        return type(value)(*(_with_text(each, change) for each in astuple(value)))
    if isinstance(value, dict):
        return {_with_text(key, change): _with_text(each, change) for key, each in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_with_text(each, change) for each in value)
    return value
