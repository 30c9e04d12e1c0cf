"""Which conditions to vary, and in what sequence, for a failure that no order explains."""

from collections.abc import Callable, Iterator

from whyred.diagnosis.causes import clock, hash_seed, locale, randomness, second_run, timezone
from whyred.diagnosis.causes.race import search
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.clues import Source, uses
from whyred.diagnosis.model import Verdict
from whyred.trials.model.trial import Failure

Explain = Callable[[Case, Failure | None, bool], Verdict | None]

# The clock comes before the zone: a test that cannot bear some hour flips with both.
FACTORS: dict[Source, Explain] = {
    "sets": hash_seed.explain,
    "random": randomness.explain,
    "clock": clock.explain,
    "zone": timezone.explain,
    "locale": locale.explain,
}
STEADY = ("sets", "zone", "locale")  # These are the same in all forks, so no cause of chance.


class Variations:
    """Each is tried once. `failure` is that of the victim alone, if it has had one."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.tried: set[tuple[str, bool]] = set()

    def hinted(self, failure: Failure | None) -> Verdict | None:
        """What a hunt had varied when it saw the failure."""
        hint = self.case.hint
        if hint.after_itself:
            return second_run.explain(self.case)
        if hint.timing:
            return self._race(failure)
        values = hint.hash_seed, hint.random_seed, hint.clock, hint.zone, hint.locale
        varied = (source for source, value in zip(FACTORS, values, strict=True) if value)
        return next(filter(None, (self._factor(s, failure, likely=True) for s in varied)), None)

    def likely(self, failure: Failure | None) -> Verdict | None:
        """What the victim is seen to use."""
        return next(filter(None, self._likely(failure)), None)

    def all(self, failure: Failure | None) -> Verdict | None:
        if verdict := self.likely(failure):
            return verdict
        for verdict in self._rest(failure):
            if verdict:
                return verdict
            if self.case.is_short_of_time:
                self.case.note("The budget left no time for some of the less likely causes.")
                break
        return None

    def _likely(self, failure: Failure | None) -> Iterator[Verdict | None]:
        footprint = self.case.footprint
        # Where threads sleep for random times, the seed only decides who wins.
        if failure and footprint.started and uses(footprint, "sleep"):
            yield self._race(failure)
        for source in FACTORS:
            if uses(footprint, source):
                yield self._factor(source, failure, likely=True)
        if failure:
            yield self._race(failure)

    def _rest(self, failure: Failure | None) -> Iterator[Verdict | None]:
        case = self.case
        yield self._race(failure)
        # So narrow a window is the least likely way for a test that reads the clock to fail.
        if uses(case.footprint, "clock") and self._is_new("crossing", True):
            yield clock.explain_crossing(case, failure)
        for source in FACTORS:  # C code, or an import, may use them unseen.
            yield self._factor(source, failure, likely=False)
        if case.is_unsteady or (case.logged and not failure):  # There is something to find.
            failure = failure or case.lead.failure
            yield self._race(failure)
            for source in FACTORS:
                yield self._factor(source, failure, likely=True)
        yield hash_seed.explain_rare(case, failure) if self._is_new("rare", True) else None

    def _factor(self, source: Source, failure: Failure | None, *, likely: bool) -> Verdict | None:
        if source in STEADY and self.case.forks_disagree:
            return None
        is_new = (source, True) not in self.tried and self._is_new(source, likely)
        return FACTORS[source](self.case, failure, likely) if is_new else None

    def _race(self, failure: Failure | None) -> Verdict | None:
        if search.is_possible(self.case, failure) and self._is_new("race", bool(failure)):
            return search.explain(self.case, failure)
        return None

    def _is_new(self, name: str, thorough: bool) -> bool:
        is_new = (name, thorough) not in self.tried
        self.tried.add((name, thorough))
        return is_new
