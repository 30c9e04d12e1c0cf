"""Try a test's loops, the largest first, until one splits."""

from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from whyred.performance.loops import finding, independence
from whyred.performance.loops.independence import SplitLoop
from whyred.performance.profile.projection import MANY_CASES, SLOW
from whyred.performance.split.rewriting.axes import Axes
from whyred.performance.split.rewriting.hoisting import top_of
from whyred.performance.split.rewriting.patch import Span, check_continues, rewrite, span_of_body
from whyred.performance.split.rewriting.text import SourceText
from whyred.performance.split.subject import Subject
from whyred.performance.split.verifier import SplitVerifier, measuring_trial
from whyred.performance.split.watching import WatchedLoop, failed_in, skipped_in
from whyred.trials.executor import Pending
from whyred.trials.model.splits import Offer, Refused
from whyred.trials.model.trial import Outcome


class LoopChooser:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.executor = subject, subject.executor
        self.nests = finding.nests(subject.scope)
        self.before: Pending | None = None

    def offer(self) -> Offer:
        """Return a verified split, or raise the largest loop's refusal if no loop splits."""
        subject = self.subject
        if not self.nests:
            message = "Neither the test nor a helper in its file has a `for` loop."
            raise Refused("no-loop", subject.function.lineno, message)
        if line := subject.use_elsewhere():
            raise Refused("unsupported", line, "Other code calls this test, and would then fail.")
        refusals: dict[int, Refused] = {}  # By the loop's line; its outermost level's wins.
        for site in self._sites():
            try:
                offer = self._split(site)
            except Refused as refused:
                if refused.reason == "not-passing":
                    raise
                refusals[site.line] = refused
            else:
                return replace(offer, notes=(*offer.notes, *self._notes(site, refusals)))
        raise next(iter(refusals.values()))

    def _sites(self) -> Iterator[SplitLoop]:
        for nest in sorted(self.nests, key=lambda each: -(each.cases or MANY_CASES)):
            for depth in range(len(nest.loops), 0, -1):
                yield SplitLoop(nest.loops[:depth], nest.scope, self.subject.scope)

    def _split(self, site: SplitLoop) -> Offer:
        subject = self.subject
        independence.check_text(site)
        check_continues(site)
        self.executor.use_patch(())
        self.before = self.before or self.executor.submit(
            measuring_trial(self.executor, subject.tests)
        )
        try:
            iterations = WatchedLoop(subject, site)
        finally:
            before = self._passing(self.before.outcome())
        verifier = SplitVerifier(subject, iterations, before)
        refusals: list[Refused] = []
        for patched, (first, last) in self._patches(site, iterations):
            try:
                offer = verifier.offer(patched, replace(iterations.body, first=first, last=last))
            except Refused as refused:
                refusals.append(refused)
                continue
            self._check_gain(site, offer)
            return replace(offer, notes=tuple(iterations.notes()))
        raise refusals[-1]

    def _patches(self, site: SplitLoop, iterations: WatchedLoop) -> Iterator[tuple[bytes, Span]]:
        """Yield patched files, the simplest first, each with the lines of the loop's body."""
        seen = set()
        for by_index, dialect in product((False, True), self.subject.dialects):
            text = SourceText(self.subject.source, site.test.module.node, top_of(site).lineno)
            axes = Axes(site, text, by_index=by_index, only_index=iterations.change_their_values)
            if (patched := rewrite(site, text, axes, dialect, iterations.labels)) not in seen:
                seen.add(patched)
                yield patched, span_of_body(site, patched)

    def _passing(self, outcome: Outcome) -> Outcome:
        tests, line = self.subject.tests, self.subject.function.lineno
        if outcome.status == "not-run" and not outcome.blocker:
            message = f"The test cannot be selected by id in a new process: {outcome.reason}."
            raise Refused("not-passing", line, message)
        if failed := failed_in(tests, outcome):
            message = f"{failed[0]} fails as it is, so a split could not be verified."
            raise Refused("not-passing", line, message)
        if skipped_in(tests, outcome) == tests:
            message = (
                "The test is skipped or expected to fail here, so a split could not be verified."
            )
            raise Refused("not-passing", line, message)
        return outcome

    def _check_gain(self, site: SplitLoop, offer: Offer) -> None:
        old, new = offer.before, offer.after
        if self.nests[1:] and old.longest >= SLOW and new.longest > 0.8 * old.longest:
            message = "The time goes to the rest of the test, which each case would repeat."
            raise Refused("no-gain", site.line, message)

    def _notes(self, site: SplitLoop, refusals: dict[int, Refused]) -> Iterator[str]:
        def number(line: int) -> int:
            return self.subject.line(line).number

        if refused := refusals.get(site.line):
            yield f"An inner loop stays, because of line {number(refused.line)}. {refused.message}"
        if others := [str(number(nest.line)) for nest in self.nests if nest.line != site.line]:
            yield f"Other loops stay, and run in every case: line {', '.join(others)}."
        for line, refused in refusals.items():
            if line != site.line:
                yield f"The loop at line {number(line)} was not split. {refused.message}"
