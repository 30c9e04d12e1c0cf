"""Notice when a server's contents, which we cannot put back, have begun to decide outcomes."""

import re
import threading
from collections.abc import Hashable

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.trials.model.trial import Failure, Outcome, Trial

# Addresses, ids, times and paths differ from run to run with no server's doing.
_VOLATILE = re.compile(r"0x\w+|[\w-]*\d[\w-]{5,}|\d+([.:-]\d+)+|\S*[/\\]\S*")

Result = tuple[Hashable, ...]


class ServerChanged(Exception):
    """A trial that uses a server has begun to give another result, so no more may run."""

    def __init__(self, message: str, failure: Failure | None, suspects: Order) -> None:
        """`suspects` ran between the two results."""
        super().__init__(message)
        self.failure, self.suspects = failure, suspects


class Drift:
    """Compares the outcomes of trials that used a server with earlier ones."""

    def __init__(self) -> None:
        self.results: dict[Trial, Result] = {}
        self.controls: dict[str, Trial] = {}  # By victim, a trial whose result we know
        self.passes: dict[str, tuple[Trial, int]] = {}  # By test, where it passed among many
        self.seen: dict[str, set[Result]] = {}  # By victim
        self.since: dict[Trial, dict[str, None]] = {}  # By control, the tests that ran after it
        self.lock = threading.Lock()

    def note(self, trial: Trial, outcome: Outcome) -> Trial | None:
        """Return a control trial to run again if this result is new. Raises ServerChanged.

        The search would otherwise go on for long, and add to the server, before it repeats a trial.
        """
        trial, victim = _without_options(trial), trial.order[-1]
        with self.lock:
            if trial.reports_all:
                self._note_passes(trial, outcome)
                return None
            result = _result(trial, outcome)
            if outcome.status != "not-run" and self.results.setdefault(trial, result) != result:
                raise self._changed(trial, outcome)
            for tests in self.since.values():
                tests.update(dict.fromkeys(trial.order))
            if outcome.status == "not-run":
                return None
            control = self._control(trial)
            if control == trial:
                self.since[control] = {}
            # A test that fails from the start shows a change only by its values.
            fails_always = self.results[control][0] == "failed"
            summary = (*result[:2], _values(outcome) if fails_always else "")
            is_new = summary not in (seen := self.seen.setdefault(victim, set()))
            seen.add(summary)
            return control if is_new and control != trial else None

    def _note_passes(self, trial: Trial, outcome: Outcome) -> None:
        for place, result in enumerate(outcome.results[: len(trial.order)]):
            if result.status == "passed":
                self.passes.setdefault(trial.order[place], (trial, place))

    def _control(self, trial: Trial) -> Trial:
        if (victim := trial.order[-1]) not in self.controls:
            control = trial
            if victim in self.passes:
                whole, place = self.passes[victim]
                control = replace(whole, order=whole.order[: place + 1], reports_all=False)
                control = replace(control, record=None)
                self.results.setdefault(control, _result(control, Outcome("passed")))
                self.seen[victim] = {self.results[control]}
            self.controls[victim] = control
        return self.controls[victim]

    def _changed(self, trial: Trial, outcome: Outcome) -> ServerChanged:
        victim = trial.order[-1]
        suspects: Order = tuple(test for test in self.since.get(trial, ()) if test != victim)
        before = "passed" if self.results[trial][0] == "passed" else "failed"
        fails = "fails in another way" if before == "failed" else "fails"
        now = "passes" if outcome.passed else fails
        where = "alone" if len(trial.order) == 1 else "after the same tests"
        servers = " and ".join(outcome.servers)
        message = (
            f"{victim} {before} {where}, and now it {now}. It uses {servers}, whose contents we "
            "cannot put back, so trials may have changed them. We stopped there."
        )
        return ServerChanged(message, outcome.failure, suspects)


def _without_options(trial: Trial) -> Trial:
    """Drop the fields that only say how to run the trial."""
    return replace(
        trial, proof=False, pause=False, resume=False, give_up_after=None, stop_after=None
    )


def _result(trial: Trial, outcome: Outcome) -> Result:
    """Include a message's values only for a lone test. After others, they may just be row ids."""
    signature = outcome.failure and outcome.failure.signature
    return outcome.status, signature, _values(outcome) if len(trial.order) == 1 else ""


def _values(outcome: Outcome) -> str:
    return _VOLATILE.sub("", outcome.failure.message) if outcome.failure else ""
