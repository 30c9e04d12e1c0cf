"""The answer to "why does this test fail?"."""

from typing import Literal

from msgspec import Struct

from whyred.model.state import Change, Fix, Leak
from whyred.model.trial import Failure, Order, Trial

Cause = Literal[
    "polluted",
    "brittle",
    "second-run",
    "import-time",
    "broken",
    "not-reproduced",
    "inconclusive",
]
Stop = Literal["budget", "interrupt"]


class Evidence(Struct, frozen=True):
    experiment: str
    runs: int
    endings: dict[str, int]


class Effect(Struct, frozen=True):
    """One set of culprits, shown to decide the victim's outcome."""

    culprits: Order
    trial: Trial  # With the culprits, as confirmed in a fresh process
    failure: Failure  # After them; for a brittle test, without them
    tries: int  # How many runs in a row without that effect show that it is gone
    is_steady: bool


class Verdict(Struct, frozen=True):
    cause: Cause
    failure: Failure | None = None
    culprits: Order = ()  # When inconclusive, the suspects that are left
    effects: tuple[Effect, ...] = ()  # The first is that of `culprits`; others are independent.
    order: Order = ()  # What ran before the victim in the order that led us to them
    among: str = ""  # What the culprits were picked from, such as "1,262 earlier tests"
    proof: str = ""  # The experiments, or the best lead, in words
    replay: str | None = None
    leaks: tuple[Leak, ...] = ()
    suspects: tuple[Change, ...] = ()  # When no leak could be proved
    fix: Fix | None = None

    @property
    def other_culprits(self) -> tuple[Order, ...]:
        return tuple(effect.culprits for effect in self.effects[1:])

    @property
    def confirmed(self) -> bool:
        return self.cause not in ("not-reproduced", "inconclusive")


class Difference(Struct, frozen=True):
    """Between the run in the `--from` file and this machine."""

    name: str
    logged: str
    local: str


class Diagnosis(Struct, frozen=True):
    test: str
    verdict: Verdict
    evidence: tuple[Evidence, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]
    stopped: Stop | None
    fixing: bool  # Whether a patch was asked for
    trials: int
    saved_trials: int  # Those of `trials` that an earlier call had run
    seconds: float
