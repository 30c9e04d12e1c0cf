"""From confirmed culprits to the state that they leak, and on to a verified patch."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from whyred.causes import state
from whyred.causes.chase import Chase, fails_like
from whyred.causes.inquiry import ForksMislead, Inquiry, Unproved
from whyred.causes.proof import plain_trial, prove
from whyred.model.diagnosis import Effect
from whyred.model.state import Leak
from whyred.model.trial import Order, Outcome, Trial, file_of

MOST_ROUNDS = 20  # Of one culprit each
MOST_CANDIDATES = 12  # In a round


def name_the_state(inquiry: Inquiry) -> None:
    """Adds to `inquiry.lead` as it goes, so that an interruption loses little."""
    brittle = inquiry.lead.cause == "brittle"
    for effect in inquiry.lead.effects:
        lead = inquiry.lead
        if len({leak.change.name for leak in lead.leaks}) >= state.MOST_LEAKS:
            break
        known = tuple(leak.change for leak in lead.leaks if leak.culprit == lead.culprits[-1])
        leaks, suspects = state.locate(inquiry, effect, brittle=brittle, known=known)
        inquiry.lead = replace(lead, leaks=lead.leaks + leaks, suspects=lead.suspects or suspects)
        if not leaks:
            inquiry.note(f"Putting state back proved nothing for {effect.culprits[-1]}.")


class Mender:
    """Builds one patch, a culprit at a time. Every check runs in fresh processes."""

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, self.verdict = inquiry, inquiry.lead
        self.root = inquiry.lab.configuration.root
        self.brittle = self.verdict.cause == "brittle"
        self.originals: dict[str, bytes] = {}
        self.patched: dict[str, bytes] = {}
        self.unpatched_runs: dict[Order, set[str]] = {}  # The tests that did not pass in each
        self.latest = Outcome("not-run")  # Of the original order, with the patch so far

    def mend(self) -> None:
        """Leaves a fix, or a note on why there is none, on `inquiry.lead`."""
        waiting, original = list(self.verdict.effects), (*self.verdict.order, self.inquiry.victim)
        effect: Effect | None = waiting.pop(0)
        for _ in range(MOST_ROUNDS):
            assert effect
            if not self._mend_one(effect, original):
                return self._give_up(f"we found no patch for {effect.culprits[-1]} that holds")
            self._offer(verified=False)
            while waiting and self._is_cured(waiting[0], self.patched):
                del waiting[0]
            try:
                effect = waiting.pop(0) if waiting else self._next_culprits(original)
            except (Unproved, ForksMislead):
                return self._give_up("with the patch, the test still fails in the original order")
            if effect is None:
                return self._offer(verified=True)
        self._give_up(f"more than {MOST_ROUNDS} culprits turned up")

    def _mend_one(self, effect: Effect, original: Order) -> bool:
        from whyred.fixes.candidates import patches  # libcst is slow to import.

        if not (leaks := self._leaks(effect)):
            return False
        self.inquiry.lab.progress("fix: writing patches")
        candidates = patches(leaks, self.inquiry.victim, self.brittle, self.root, self._contents)
        for _, (path, contents) in zip(range(MOST_CANDIDATES), candidates, strict=False):
            patched = self.patched | {path: contents}
            if self._is_cured(effect, patched) and self._does_no_harm(patched, path, original):
                self.patched = patched
                return True
        return False

    def _leaks(self, effect: Effect) -> tuple[Leak, ...]:
        """Under the patch so far, which has moved the lines."""
        found = tuple(leak for leak in self.verdict.leaks if leak.culprit in effect.culprits)
        if not self.patched:
            return found
        known = tuple(leak.change for leak in found or self.verdict.leaks)
        patch = tuple(self.patched.items())
        return state.locate(self.inquiry, effect, brittle=False, known=known, patch=patch)[0]

    def _contents(self, path: str) -> bytes:
        if path not in self.originals:
            self.originals[path] = Path(self.root, path).read_bytes()
        return self.patched.get(path, self.originals[path])

    def _is_cured(self, effect: Effect, patched: dict[str, bytes]) -> bool:
        """In the minimal order. Its culprits must still run, and pass if they did."""
        trial = effect.trial
        if self.brittle:
            trial = plain_trial(self.inquiry.lab, Trial((self.inquiry.victim,)))
        trials = [replace(trial, patch=tuple(patched.items()))]
        trials *= 1 if effect.is_steady else effect.tries
        with closing(self.inquiry.race("fix: the minimal order", trials)) as results:
            return all(outcome.passed for _, outcome in results)

    def _does_no_harm(self, patched: dict[str, bytes], path: str, original: Order) -> bool:
        return all(self._breaks_nothing(order, patched) for order in self._orders(path, original))

    def _orders(self, path: str, original: Order) -> Iterator[Order]:
        """All tests that the patched file can affect directly, then the original order."""
        tests = self.inquiry.lab.suite.tests
        affected = tuple(test for test in tests if file_of(test) == path) or tests
        if affected != original:
            yield affected
        yield original

    def _breaks_nothing(self, order: Order, patched: dict[str, bytes]) -> bool:
        lab, victim = self.inquiry.lab, self.inquiry.victim
        trial = Trial(order, start="fresh", proof=True)
        before = None if order in self.unpatched_runs else lab.submit(trial)
        for _ in range(2):  # Another test may simply be flaky.
            after = self.inquiry.run(
                "fix: other tests", replace(trial, patch=tuple(patched.items()))
            )
            if before:
                outcome = self.inquiry.count("fix: other tests, unpatched", before.outcome())
                self.unpatched_runs[order], before = _not_passing(order, outcome), None
            # The victim's own failures are for `_next_culprits` to pursue.
            if _not_passing(order, after) - {victim} <= self.unpatched_runs[order]:
                self.latest = after
                return True
        return False

    def _next_culprits(self, original: Order) -> Effect | None:
        """If the victim still fails in the original order. Raises Unproved or ForksMislead."""
        patch = tuple(self.patched.items())
        outcome, first = self.latest, self.verdict.effects[0]
        repeats = [Trial(original, start="fresh", proof=True, patch=patch)]
        repeats *= 0 if first.is_steady else first.tries - 1
        with closing(self.inquiry.race("fix: the original order", repeats)) as results:
            outcome = next((o for _, o in results if not o.passed), outcome)
        if outcome.passed:
            return None
        if not outcome.failure or self.brittle or len(original) < 2:
            raise Unproved

        def trial_of(tests: Order) -> Trial:
            return Trial((*tests, self.inquiry.victim), patch=patch)

        chase = Chase(self.inquiry, fails_like(outcome.failure), trial_of)
        return prove(chase, chase.narrow((), original[:-1])).effect(outcome.failure)

    def _offer(self, *, verified: bool) -> None:
        from whyred.fixes.patching import make_fix

        fix = make_fix(self.root, self.originals, self.patched, verified=verified)
        self.inquiry.lead = replace(self.inquiry.lead, fix=fix)

    def _give_up(self, reason: str) -> None:
        self.inquiry.note(f"There is no verified fix: {reason}.")


def _not_passing(order: Order, outcome: Outcome) -> set[str]:
    if outcome.status == "not-run":  # Nothing is known to have passed from the blocker on.
        return set(order[order.index(outcome.blocker) if outcome.blocker in order else 0 :])
    return {*outcome.also_failed, *outcome.also_skipped, *([] if outcome.passed else order[-1:])}
