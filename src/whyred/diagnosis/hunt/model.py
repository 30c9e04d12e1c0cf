"""A search of a whole suite for flaky tests."""

from msgspec import Struct

from whyred.core.code.fix import Fix
from whyred.core.ids import Order
from whyred.diagnosis.model import Diagnosis, Stop
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.state import Definition
from whyred.trials.model.trial import Failure

Angle = str  # What a trial varied: "order", "repeat", or the name of a cause


class ObservedFailure(Struct, frozen=True):
    """One failure of a test, or a cause's mere suspicion of it, which has no `failure`."""

    victim: str
    angle: Angle
    order: Order = ()  # Shared by all failures of one trial, since it can be long
    place: int = 0  # The victim's
    conditions: Conditions = Conditions()
    failure: Failure | None = None

    @property
    def before(self) -> Order:
        return self.order[: self.place]


class HuntFinding(Struct, frozen=True):
    diagnosis: Diagnosis
    definition: Definition | None = None
    group: int = 0  # The same for all that share a cause
    is_known: bool = False  # To the baseline
    is_fixed: bool = False


class Coverage(Struct, frozen=True):
    experiment: str
    done: int
    planned: int
    unit: str


class Hunt(Struct, frozen=True):
    findings: tuple[HuntFinding, ...]
    leads: tuple[Diagnosis, ...]  # Failed at times, for no proved cause
    undiagnosed: Order  # The same, but the budget left no time for them
    failing: Order  # Never passed
    folder: str  # From the top of the repository to the rootdir, with a slash if not empty
    tests: int
    changed: Order | None  # The tests to which it was confined
    coverage: tuple[Coverage, ...]
    fix: Fix | None
    seed: int
    notes: tuple[str, ...]
    stopped: Stop | None
    trials: int
    saved_trials: int
    seconds: float

    @property
    def new(self) -> tuple[HuntFinding, ...]:
        return tuple(finding for finding in self.findings if not finding.is_known)
