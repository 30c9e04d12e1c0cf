"""A trial as it is saved, so that it can be run again. Replay files store these names."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from whyred.core.ids import Order
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.suite import RunnerName


class Replay(Struct, frozen=True):
    format: Literal[1]
    order: Order  # The victim is last.
    conditions: Conditions = Conditions()
    runner: RunnerName = "pytest"
    pytest_args: tuple[str, ...] = ()  # Or the other runner's
    randomly_seed: int | None = None
    places: dict[str, tuple[int, int]] = {}  # Of a case among its function's, should its id change
    memory_limit: int | None = None
    # The victim's time, from which the limit for a hang follows
    seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class PortableReplay(Struct, frozen=True):
    """A replay that needs no file, and names no path of the machine that made it."""

    command: str  # For the top folder of any clone
    folder: str  # In which the trial runs, from that top
    document: dict[str, Any]  # As in a replay file
