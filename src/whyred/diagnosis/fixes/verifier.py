"""Name the state that confirmed culprits leak, and verify a patch for it."""

import dataclasses
from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from whyred.core.code.fix import Fix
from whyred.core.errors import ConnectionRefused
from whyred.diagnosis.engine import orders, state
from whyred.diagnosis.engine.case import Case, ForksMislead, Unproved
from whyred.diagnosis.engine.order_search import OrderSearch, fails_like, passes
from whyred.diagnosis.engine.proof import compare_afresh, prove
from whyred.diagnosis.fixes.cures import CureCheck, Draft
from whyred.diagnosis.fixes.harm import HarmCheck, Patched
from whyred.diagnosis.fixes.searches import FurtherCulprits, find_cleaner, search_under
from whyred.diagnosis.model import Effect, Verdict
from whyred.trials.model.state import Leak
from whyred.trials.model.trial import Trial

if TYPE_CHECKING:
    from whyred.core.code.source import Source
    from whyred.diagnosis.fixes.candidates import Candidate
    from whyred.diagnosis.fixes.problem import Problem

MOST_ROUNDS = 20  # Of one culprit each
MOST_CANDIDATES, MOST_CURES = 24, 6  # In a round: patches tried, and checked against other tests


def name_the_state(case: Case) -> None:
    """Add to `case.lead` as it goes, so that an interruption loses little."""
    brittle = case.lead.cause == "brittle"
    if case.lead.effects and case.executor.forks_after_collection:
        case.executor.warm_up(plain=False)
    for effect in case.lead.effects:
        lead = case.lead
        if len({leak.change.name for leak in lead.leaks}) >= state.MOST_LEAKS:
            break
        known = tuple(leak.change for leak in lead.leaks if leak.culprit == lead.culprits[-1])
        leaks, suspects = state.locate(case, effect, brittle=brittle, known=known)
        case.lead = replace(lead, leaks=lead.leaks + leaks, suspects=lead.suspects or suspects)
        if not leaks and _holds_afresh(case, effect):
            case.note(f"Putting state back proved nothing for {effect.culprits[-1]}.")
        if not case.lead.confirmed:
            return


def _holds_afresh(case: Case, effect: Effect) -> bool:
    """With no state to show for it, fresh processes alone must prove the effect, or it goes."""
    if not effect.control:
        return True
    lead = case.lead
    search = OrderSearch(case, passes if lead.cause == "brittle" else fails_like(effect.failure))

    def without_it(why: str) -> Verdict:
        if effect.culprits != lead.culprits:
            return replace(lead, effects=tuple(each for each in lead.effects if each != effect))
        proof = f"Forks point to these tests, but no state that we can put back does. {why}"
        return Verdict("inconclusive", lead.failure, lead.culprits, proof=proof)

    if not case.quick:  # In case this is cut short; a hunt has already reported its finding.
        case.lead = without_it("Fresh processes had not yet ruled out chance.")
    try:
        compare_afresh(search, effect.trial, effect.control)
    except Unproved as reason:
        case.lead = without_it(f"Nor do fresh processes agree. {reason}")
        return False
    case.lead = lead
    return True


class PatchVerifier:
    """Builds one patch, a culprit at a time. Every check runs in fresh processes."""

    def __init__(self, case: Case, base: Fix | None = None) -> None:
        """The patch includes `base`."""
        self.case, self.verdict = case, case.lead
        self.base = Draft(base.patched if base else {})
        self.root = case.executor.configuration.root
        self.brittle = self.verdict.cause == "brittle"
        self.original = (*self.verdict.order, case.victim)
        self.originals = dict(base.originals) if base else {}
        self.effects = list(self.verdict.effects)  # With those that show up under the patch
        self.draft = self.base
        self.harm = HarmCheck(case, self.original)
        self.checks = CureCheck(case, self.harm, brittle=self.brittle)
        self.drafts: dict[Hashable, Draft | None] = {}
        self.leaks: dict[Hashable, tuple[Leak, ...]] = {}
        self.sources: dict[tuple[str, bytes], Source] = {}
        self.is_verified = False
        self.noted: tuple[str, ...] = ()  # About the patch on offer

    def find_patch(self) -> None:
        """Leave a fix, or a note on why there is none, on `case.lead`."""
        try:
            reason = self._complete()
        except ConnectionRefused as server:
            self._offer(Draft(self.checks.latest), verified=False)
            reason = f"a trial with the patch may not reach {server}"
        if reason:
            return self.case.note(f"There is no verified fix: {reason}.")
        self._offer(self.draft, verified=True)
        if self.verdict.cause in ("polluted", "second-run"):
            with suppress(ConnectionRefused):
                self._cover_other_culprits()

    def cures(self, fix: Fix) -> bool:
        """Check that the victim passes in the minimal orders, and in the original one."""
        with suppress(ConnectionRefused):
            if all(self.checks.cures(effect, fix.patched) for effect in self.verdict.effects):
                return self.harm.run(self.original, fix.patched)[0].passed
        return False

    def _cover_other_culprits(self) -> None:
        """Search the patched code for culprits that the original order lacked or hid."""
        search = FurtherCulprits(self.case, self.verdict.culprits)
        for _ in range(MOST_ROUNDS):
            if not (effect := search.find(self.draft.patched)):
                return
            left = f"With the patch, it still fails after {', '.join(effect.culprits)}."
            self.case.note(left)
            self.effects.append(effect)
            if self._complete():
                return
            self.case.notes.remove(left)
            self._offer(self.draft, verified=True)

    def _complete(self) -> str | None:
        """Make `draft` a verified patch for all the known culprits, or else return the reason."""
        # Culprits can hide each other's harm, so try patching all before checking other tests.
        return self._patch_all(one_by_one=False) and self._patch_all(one_by_one=True)

    def _patch_all(self, *, one_by_one: bool) -> str | None:
        for _ in range(MOST_ROUNDS):
            self.draft = self.base  # With one more culprit known, a fixture may cover several.
            for effect in self.effects:
                if self.draft.patched and self.checks.cures(effect, self.draft.patched):
                    continue
                if not (draft := self._extended(effect, check_others=one_by_one)):
                    return f"no patch for {effect.culprits[-1]} cured it and broke no other test"
                self.draft = draft
                if one_by_one and not self.is_verified:
                    self._offer(draft, verified=False)
            try:
                further = self._culprits_in_the_original_order()
            except (Unproved, ForksMislead):
                return "with the patch, the test still fails in the original order"
            if not further:
                return None if self._holds(self.draft.patched) else "other tests then fail"
            self.effects.append(further)
        return f"more than {MOST_ROUNDS} culprits turned up"

    def _holds(self, patched: Patched) -> bool:
        return self.checks.cures(self.effects[0], patched) and self.harm.is_harmless(patched)

    def _extended(self, effect: Effect, *, check_others: bool) -> Draft | None:
        """Return the draft with a cure for one more set of culprits."""
        problem = self._problem(effect)
        key = effect, tuple(self.draft.patched.items()), problem.reach, check_others
        if key not in self.drafts:
            self.case.executor.progress("fix: writing patches")
            candidates = islice(
                filter(self._is_affordable, self._candidates(effect, problem)), MOST_CANDIDATES
            )
            drafts = (
                self.checks.best_form(effect, problem.leaks, self.draft, c) for c in candidates
            )
            cures = islice(filter(None, drafts), MOST_CURES)
            harmless = (d for d in cures if not check_others or self.harm.is_harmless(d.patched))
            self.drafts[key] = next(harmless, None)
        return self.drafts[key]

    def _candidates(self, effect: Effect, problem: "Problem") -> Iterator["Candidate"]:
        from whyred.diagnosis.fixes import candidates, victim

        if self.brittle:
            yield from candidates.for_brittle(problem)
            return
        yield from candidates.for_polluted(problem)
        if self.case.victim in self.case.executor.servers.used_by:
            return  # The search would use the real server, and its patch could not be tried.
        if not victim.checks_only(problem) and (cleaner := find_cleaner(self.case, effect)):
            yield from candidates.from_cleaner(
                dataclasses.replace(problem, culprits=cleaner, leaks=())
            )

    def _is_affordable(self, candidate: "Candidate") -> bool:
        """A patch outside the test files takes two runs of the whole suite to check."""
        allowance = self.case.allowance
        return 2 * allowance.seconds_of(self.harm.affected([candidate.path])) < allowance.spendable

    def _problem(self, effect: Effect) -> "Problem":
        from whyred.diagnosis.fixes.problem import Problem  # libcst is slow to import.

        case, footprint = self.case, self.case.footprint
        return Problem(
            self.root,
            partial(self._read, self.draft.patched),
            case.victim,
            effect.failure,
            effect.culprits,
            self._leaks(effect),
            others=tuple(each.culprits[-1] for each in self.effects if each is not effect),
            conftests=case.executor.suite.conftests,
            modules=footprint.modules,
            victims_files=frozenset(path for path, *_ in footprint.functions),
            requested_fixtures=frozenset().union(*case.executor.suite.mentions.tests.values()),
            has_pytest=case.executor.setup.runner == "pytest",
        )

    def _leaks(self, effect: Effect) -> tuple[Leak, ...]:
        """Locate the leaks under the patch so far, which has moved their lines."""
        found = tuple(leak for leak in self.verdict.leaks if leak.culprit in effect.culprits)
        patch = tuple(self.draft.patched.items())
        if patch and (effect, patch) not in self.leaks:
            known = tuple(leak.change for leak in found or self.verdict.leaks)
            located = state.locate(
                self.case, effect, brittle=self.brittle, known=known, patch=patch
            )
            self.leaks[effect, patch] = located[0]
        return self.leaks.get((effect, patch), found)

    def _read(self, patched: Patched, path: str) -> "Source":
        from whyred.core.code.source import Source

        if path not in self.originals:
            self.originals[path] = Path(self.root, path).read_bytes()
        key = path, patched.get(path, self.originals[path])
        if key not in self.sources:
            self.sources[key] = Source(*key, self.root)
        return self.sources[key]

    def _culprits_in_the_original_order(self) -> Effect | None:
        """Find why the victim still fails there, if it does. May raise Unproved."""
        case, first, patch = self.case, self.verdict.effects[0], tuple(self.draft.patched.items())
        _, outcome = self.harm.run(self.original, {}, self.draft.patched)
        repeats = [Trial.afresh(self.original, patch)] * (0 if first.is_steady else first.tries)
        with closing(case.run_all("fix: the original order", repeats)) as results:
            outcome = next((each for _, each in results if not each.passed), outcome)
        if outcome.passed:
            return None
        if not outcome.failure or self.brittle or not self.verdict.order:
            raise Unproved
        case.harmless.clear()
        search = search_under(case, patch, outcome.failure)
        found = orders.within(search, self.verdict.order, "fix: the original order")
        culprits = search.narrow(*(found or ((), self.verdict.order)))
        return prove(search, culprits).effect(outcome.failure)

    def _offer(self, draft: Draft, *, verified: bool) -> None:
        from whyred.core.code.patching import make_fix

        self.case.amend(fix=make_fix(self.root, self.originals, draft.patched, verified=verified))
        if verified:
            self.case.notes[:] = [note for note in self.case.notes if note not in self.noted]
            self.is_verified, self.noted = True, draft.notes
            for note in draft.notes:
                self.case.note(note)
