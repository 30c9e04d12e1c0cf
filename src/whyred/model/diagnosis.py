"""The answer to "why does this test fail?"."""

from typing import Literal

from msgspec import Struct

from whyred.model.trial import Failure, Order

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


class Verdict(Struct, frozen=True):
    cause: Cause
    failure: Failure | None = None
    culprits: Order = ()  # When inconclusive, the suspects that are left
    other_culprits: tuple[Order, ...] = ()
    among: str = ""  # What the culprits were picked from, such as "1,262 earlier tests"
    proof: str = ""  # The experiments, or the best lead, in words
    replay: str | None = None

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
    trials: int
    saved_trials: int  # Those of `trials` that an earlier call had run
    seconds: float
