"""Trace a loop's iterations, and check that each split case does what its iteration did."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from whyred.core.ids import Order
from whyred.performance.loops import independence
from whyred.performance.loops.independence import SplitLoop
from whyred.performance.split.subject import Subject
from whyred.trials.model.splits import Refused, WatchedIteration
from whyred.trials.model.trial import Outcome, Patch, Trial

MOST_CASES = 5000


class WatchedLoop:
    """One traced run of the loop. Creating it raises Refused if the iterations are dependent."""

    def __init__(self, subject: Subject, site: SplitLoop) -> None:
        self.subject, self.site, self.executor = subject, site, subject.executor
        self.body = site.body(subject.path)
        self.patch: Patch = ((subject.path, subject.source),) if subject.broken_lines else ()
        self.executor.progress(f"watching the loop at line {subject.line(site.line).number}")
        outcome = self.executor.run(self._trial())
        self.watched = outcome.watched
        self.turns = [turn for each in self.watched for turn in each.turns]
        self.labels = {label for each in self.watched for label in each.labels}
        self.change_their_values = any(each.changes_its_values for each in self.watched)
        self.ignored: set[str] | None = None  # Names whose values are never the same twice
        self._check(outcome)

    def compare(self, cases: list[WatchedIteration]) -> None:
        difference = independence.first_difference(self.turns, cases, self.ignored or ())
        if difference and self.ignored is None:
            self.executor.progress("watching the loop again, for values that change by themselves")
            again = self.executor.run(replace(self._trial(), start="fresh", patch=self._unsplit()))
            turns = [turn for each in again.watched for turn in each.turns]
            self.ignored = independence.volatile(self.turns, turns)
            return self.compare(cases)
        if difference:
            turn, name = difference
            if not name:
                message = f"The loop and the split test do not agree on the case {turn.case}."
                raise Refused("differs", self.site.line, message)
            raise Refused(
                "differs",
                independence.line_of(self.site, name),
                f"Alone, the case {turn.case} gets another `{name}` than it does in the loop, "
                "so it depends on something that earlier iterations change.",
            )
        return None

    def notes(self) -> Iterator[str]:
        if names := ", ".join(f"`{name}`" for name in sorted(self.ignored or ())):
            yield f"Not compared, since no two runs of the loop agree on them: {names}."
        first = max((each.turns for each in self.watched), key=len)
        cases = Counter((turn.case, *turn.targets.values()) for turn in first)
        (case, *_), times = cases.most_common(1)[0]
        if times > 1:
            yield f"The case {case} comes {times} times. If that is to test a cache, keep the loop."

    def _trial(self) -> Trial:
        return Trial(self.subject.tests, proof=True, body=self.body, patch=self.patch)

    def _unsplit(self) -> Patch:
        return ((self.subject.path, self.subject.source),)

    def _check(self, outcome: Outcome) -> None:
        line, sizes = self.site.line, [len(each.turns) for each in self.watched]
        if any(each.calls > 1 for each in self.watched):
            raise Refused("unsupported", line, "The loop runs more than once in one test.")
        for each in self.watched:
            if each.dependence:
                raise independence.refusal_for(self.site, each.dependence)
        if max(sizes, default=0) * len(sizes) > MOST_CASES:
            raise Refused("too-many", line, f"It would make more than {MOST_CASES:,} tests.")
        if failed_in(self.subject.tests, outcome):
            message = "The test fails while it is traced, so we cannot watch its iterations."
            raise Refused("unsupported", line, message)
        if max(sizes, default=0) < 2:
            raise Refused("no-loop", line, "Here the loop has fewer than two iterations.")
        if uneven := next((w for w in self.watched if 0 < len(w.turns) < max(sizes)), None):
            message = (
                f"It has {max(sizes):,} cases, but in {uneven.test} only {len(uneven.turns):,}."
            )
            raise Refused("computed", line, message)
        independence.check_purpose(self.site)


def failed_in(order: Order, outcome: Outcome) -> Order:
    if outcome.blocker:
        return (outcome.blocker,)
    return outcome.also_failed + (order[-1:] if outcome.status in ("failed", "not-run") else ())


def skipped_in(order: Order, outcome: Outcome) -> Order:
    return outcome.also_skipped + (order[-1:] if outcome.status == "skipped" else ())
