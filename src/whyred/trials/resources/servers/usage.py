"""Track the use of servers that outlive trials, such as a development database."""

from collections.abc import Iterator

from whyred.core.errors import RESET_HINT
from whyred.core.ids import Order
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.resources.servers.drift import Drift, ServerChanged


class ServerUsage:
    def __init__(self, *, disposable: bool) -> None:
        """They are `disposable` if the user's command resets them before each trial."""
        self.disposable, self.drift = disposable, Drift()
        self.reached: dict[str, None] = {}
        self.used_by: dict[str, tuple[str, ...]] = {}  # By test, those that it reached when alone
        self.originals: dict[str, tuple[str, ...]] = {}  # The same, for databases that we copied
        self.uses_copies = False
        self.refusals: dict[tuple[Order, str], Outcome] = {}  # By the order and its alteration
        self.change: ServerChanged | None = None

    def check(self) -> None:
        if self.change:
            raise self.change

    def foresee_refusal(self, trial: Trial) -> Outcome | None:
        """Return an earlier refusal of this alteration, if plain trials connect too."""
        is_foreseen = self.refusals and self.reached
        return self.refusals.get((trial.order, trial.alteration)) if is_foreseen else None

    def may_have_decided(self, outcome: Outcome) -> bool:
        """Check if the outcome may rest on what a server held at the time."""
        used_a_real_one = outcome.servers and not self.disposable
        return bool(outcome.refused or outcome.used_copies or used_a_real_one)

    def note(self, trial: Trial, outcome: Outcome) -> Trial | None:
        """Record an outcome, and return any trial to run again. Raises ServerChanged."""
        if outcome.refused:
            self.refusals[trial.order, trial.alteration] = outcome
        self.uses_copies |= outcome.used_copies
        if outcome.originals and len(trial.order) == 1:
            self.originals[trial.order[0]] = outcome.originals
        if not outcome.servers or self.disposable:
            return None
        self.reached |= dict.fromkeys(outcome.servers)
        if len(trial.order) == 1:
            self.used_by[trial.order[0]] = outcome.servers
        try:
            return self.drift.note(trial, outcome)
        except ServerChanged as change:
            self.change = self.change or change
            raise

    @property
    def notes(self) -> Iterator[str]:
        if self.refusals:
            alterations = " or ".join(dict.fromkeys(what or "a patch" for _, what in self.refusals))
            servers = " and ".join(dict.fromkeys(each.refused for each in self.refusals.values()))
            yield (
                f"Trials with {alterations} were stopped as they tried to reach {servers}. Such a "
                f"trial could act on other data than pytest does. To allow them, {RESET_HINT}."
            )
