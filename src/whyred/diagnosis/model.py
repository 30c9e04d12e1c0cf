"""The answer to "why does this test fail?"."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from whyred.core.code.fix import Fix
from whyred.core.errors import OutOfBudget
from whyred.core.ids import Order
from whyred.reports.model import LoggedFailure, Symptom
from whyred.trials.budget import Budget
from whyred.trials.model.conditions import Consumable, Line
from whyred.trials.model.costs import TestCosts
from whyred.trials.model.processes import Descendant, Ending
from whyred.trials.model.replay import PortableReplay
from whyred.trials.model.state import Change, Leak
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.resources.servers.drift import ServerChanged

Stop = Literal["budget", "interrupt", "server"]
STOPS = (OutOfBudget, KeyboardInterrupt, ServerChanged)  # Each ends a search with what it has.


def why_stopped(stop: BaseException, budget: Budget) -> Stop:
    if isinstance(stop, ServerChanged):
        return "server"
    return "budget" if isinstance(stop, OutOfBudget) and not budget.cancel.is_set() else "interrupt"


class Sources(Struct, frozen=True):
    """What the user has given us about a red run and a green one."""

    red_file: Path | None = None  # --from
    green_file: Path | None = None  # --good FILE
    green_commit: str | None = None  # --good REF, as a full hash
    trunk: str | None = None  # The setting
    notes: tuple[str, ...] = ()  # On where the red file is from
    last_pass: Callable[[str], str | None] = lambda _: None  # A test's commit, from the history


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
    control: Trial | None = None  # Without the culprits; None once fresh runs alone have proved it


class Finding(Struct, frozen=True):
    """Tests after which the victim fails too, though they did not run before it in the log."""

    culprits: Order
    failure: Failure
    replay: str
    portable_replay: PortableReplay | None = None


class Factor(Struct, frozen=True):
    """A condition with which the victim's outcome flips."""

    name: str
    fails: str
    passes: str
    used_at: Line | None = None


class CodeChange(Struct, frozen=True):
    """The commit from which the victim fails, and the part of it that makes it fail."""

    commit: str | None  # None is the uncommitted work.
    subject: str = ""
    age: int = 0  # How many commits have come since
    lines: tuple[str, ...] = ()  # Such as "shop/prices.py:14", in today's files
    undo: str = ""  # A diff of today's files with which the victim passes
    undo_applies: bool = True  # False if it shows a secret masked, or bytes that are not text
    share: str = ""  # Such as "2 of its 40 changed lines"
    proof: str = ""  # Where the verdict has another cause, and a proof of its own


class Rate(Struct, frozen=True):
    """How often it failed, with a confidence interval."""

    experiment: str
    failed: int
    runs: int
    low: float
    high: float


class Contributor(Struct, frozen=True):
    test: str
    resource: Consumable
    amount: int  # That it left behind


class Verdict(Struct, frozen=True):
    cause: str
    failure: Failure | None = None
    culprits: Order = ()  # When inconclusive, the suspects that are left
    effects: tuple[Effect, ...] = ()  # The first is that of `culprits`; others are independent.
    order: Order = ()  # What ran before the victim in the order that led us to them
    among: str = ""  # What the culprits were picked from, such as "1,262 earlier tests"
    proof: str = ""  # The experiments, or the best lead, in words
    advice: str = ""  # Where the cause's usual advice does not fit
    replay: str | None = None
    portable_replay: PortableReplay | None = None
    leaks: tuple[Leak, ...] = ()
    suspects: tuple[Change, ...] = ()  # When no leak could be proved
    fix: Fix | None = None
    factors: tuple[Factor, ...] = ()
    rates: tuple[Rate, ...] = ()
    contributors: tuple[Contributor, ...] = ()  # The largest first
    failing: Trial | None = None  # Shows the failure; without it, the victim alone does.
    passing: Trial | None = None  # Its green twin, where that is not just the victim alone
    change: CodeChange | None = None
    processes: tuple[Descendant, ...] = ()
    endings: tuple[Ending, ...] = ()
    confirmed: bool = False  # Only the engine sets this.

    @property
    def replay_anywhere(self) -> str:
        return self.portable_replay.command if self.portable_replay else self.replay or ""

    @property
    def other_culprits(self) -> tuple[Order, ...]:
        return tuple(effect.culprits for effect in self.effects[1:])

    @property
    def symptom(self) -> Symptom | None:
        """A test that gives up on its hung children fails, but the trouble is the hang."""
        if self.failure and any(process.hung for process in self.processes):
            return "hang"
        return self.failure.symptom if self.failure else None


class Difference(Struct, frozen=True):
    """A difference between the run in the `--from` file and this machine."""

    name: str
    logged: str
    local: str


class Diagnosis(Struct, frozen=True):
    test: str
    verdict: Verdict
    evidence: tuple[Evidence, ...]
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    logged: LoggedFailure | None = None
    knows_order: bool = False  # Whether a file gave the exact order of the failing run
    also: Order = ()  # The log's other failures that this cause is proved to explain
    look_alikes: Order = ()  # Those that fail in the same way, of which nothing is proved
    other_findings: tuple[Finding, ...] = ()
    needs_reset: bool = False  # Whether a server kept us from some trials
    stopped: Stop | None = None
    account: TestCosts | None = None  # Of its time and memory, when it runs out of either
    fixing: bool = False  # Whether a patch was asked for
    trials: int = 0
    saved_trials: int = 0  # Those of `trials` that an earlier call had run
    seconds: float = 0
