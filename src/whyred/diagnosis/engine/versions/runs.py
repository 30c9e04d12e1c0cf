"""Run one failing trial on versions of the code, and compare their failures with today's.

A failure is *similar* if it has today's exception. It is the *same* if its statement and the values
in its message are today's too.
"""

import re
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from functools import cached_property
from itertools import tee
from pathlib import Path

from msgspec.structs import replace

from whyred.core.code.hunks import lines_of
from whyred.core.ids import file_of, files_of, function_of
from whyred.core.search.bisection import PASSES, SAME, State
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.versions.relevance import SETTINGS_FILE, TEST_FILE, Relevance
from whyred.trials.model.code import Code, Unavailable
from whyred.trials.model.trial import Failure, Outcome, Trial, steady_part

TODAY = Code()
ON_COMMITS, ON_TODAY = "on other commits", "on a copy of today's code"
_RUN_SPECIFIC = re.compile(r"0x\w+|\w+>|[^\s'\"]*[/\\]")  # Addresses, and folders


class VersionRuns:
    def __init__(self, case: Case, red: Trial, failure: Failure) -> None:
        """`red` gives that failure on today's code."""
        self.case, self.failure = case, failure
        self.checkout = case.executor.runner.copies.checkout
        root = Path(case.executor.configuration.root).resolve()
        if not root.is_relative_to(self.checkout.top):
            raise Unavailable("pytest's rootdir is outside the git checkout")
        files = red.conditions.files or files_of(red.order)
        self.relevance = Relevance(case.footprint, root, self.checkout.top, files)
        self.base = Trial(red.order, replace(red.conditions, files=files), "imported")
        self.shows_steady_values = True  # Whether the message is the same in each run
        self.outcomes: dict[Code, Outcome] = {}
        self.codes: dict[str | None, Code] = {None: TODAY}  # As each commit was last run

    def check_the_copy(self, tries: int = 1) -> None:
        """Raise Unavailable unless a copy of today's files fails as the checkout does."""
        for files in (self.base.conditions.files, None):
            self.base = replace(self.base, conditions=replace(self.base.conditions, files=files))
            for _ in range(tries):
                outcome = self.outcomes[TODAY] = self.case.run(ON_TODAY, self.trial(TODAY))
                if self.is_similar(outcome):
                    self.shows_steady_values = self.state(TODAY, outcome) == SAME
                    return
                if outcome.status == "not-run":
                    raise Unavailable(outcome.reason)
        seen = f"fails with {outcome.failure.exception}" if outcome.failure else outcome.status
        if outcome.passed and self.case.executor.runner.copies.import_roots:
            seen += ", so the installed copy of your project may be out of date"
        raise Unavailable(f"in a copy of the checkout, the test {seen.replace('passed', 'passes')}")

    def trial(self, code: Code) -> Trial:
        conditions = self.base.conditions
        if conditions.files and conditions.files[1:]:
            with suppress(Unavailable):  # The trial will say so.
                files = tuple(
                    file for file in conditions.files if self._read(code, file) is not None
                )
                conditions = replace(conditions, files=files)
        return replace(self.base, conditions=conditions, code=code)

    def run_all(self, experiment: str, codes: Iterable[Code]) -> Generator[Outcome, None, None]:
        with closing(self.case.run_all(experiment, map(self.trial, codes))) as results:
            for trial, outcome in results:
                assert trial.code
                self.outcomes[trial.code] = outcome
                yield outcome

    def states(
        self, commits: Iterable[str | None], *, with_todays_tests: bool = False
    ) -> Generator[tuple[Code, State], None, None]:
        """Run each commit in one form after another, until it passes or has the same failure."""
        started, awaited = tee(self.forms(each, with_todays_tests) for each in commits)
        with closing(self.run_all(ON_COMMITS, (forms[0] for forms in started))) as outcomes:
            for outcome, (code, *others) in zip(outcomes, awaited, strict=False):
                while (state := self.state(code, outcome)) not in (SAME, PASSES) and others:
                    (outcome,) = self.run_all(ON_COMMITS, [code := others.pop(0)])
                self.codes[code.commit] = code
                yield code, state

    def outcome_on(self, commit: str | None) -> Outcome:
        if self.codes.get(commit) not in self.outcomes:
            (_,) = self.states([commit])
        return self.outcomes[self.codes[commit]]

    def state(self, code: Code, outcome: Outcome) -> State:
        if not (failure := outcome.failure):
            return PASSES if outcome.passed else outcome.status
        is_same = self._details(code, failure) == self._details(TODAY, self.failure)
        return SAME if is_same and self.is_similar(outcome) else _kind(failure)

    def is_similar(self, outcome: Outcome) -> bool:
        """Check if it is today's kind of failure, whatever its line and values."""
        return outcome.failure is not None and _kind(outcome.failure) == _kind(self.failure)

    def forms(self, commit: str | None, with_todays_tests: bool = False) -> list[Code]:
        """Return the commit as it is, with today's test file, and with all of today's tests."""
        try:
            changed = self.checkout.files(Code(commit))
        except Unavailable:
            return [Code(commit)]  # Its trial will say why.
        own = tuple(path for path in changed if path == self.own_file)
        tests = tuple(path for path in changed if path in own or self._serves_tests(path))
        choices = [tests] if with_todays_tests else [(), own, tests]
        if not self.has_victim(commit):
            choices = choices[-2:]
        return [Code(commit, kept) for kept in dict.fromkeys(choices)]

    @cached_property
    def own_file(self) -> str:
        return self.relevance.prefix + file_of(self.case.victim)

    def _serves_tests(self, path: str) -> bool:
        is_of_tests = TEST_FILE.search(path) or SETTINGS_FILE.search(path)
        return bool(is_of_tests) or path in self._untracked

    @cached_property
    def _untracked(self) -> set[str]:
        return set(self.checkout.untracked)

    def has_victim(self, commit: str | None) -> bool:
        """Return False only if that is certain without a trial."""
        try:
            today, then = (self.checkout.read(c, self.own_file) for c in (TODAY, Code(commit)))
        except Unavailable:
            return True
        name = function_of(self.case.victim).rpartition("::")[2].encode()
        return not today or (then is not None and (name in then or name not in today))

    def statement(self, code: Code, failure: Failure) -> bytes:
        """Return the test's failing line, whose number differs between versions."""
        for path, number in failure.frames[:1]:
            return b"".join(lines_of(self._read(code, path))[number - 1 : number]).strip()
        return b""

    def _details(self, code: Code, failure: Failure) -> tuple[object, ...]:
        if failure.symptom != "failure":
            return ()
        values = self.shows_steady_values and _RUN_SPECIFIC.sub("", failure.message)
        return self.statement(code, failure), values

    def _read(self, code: Code, path: str) -> bytes | None:
        return self.checkout.read(code, self.relevance.prefix + path)


def _kind(failure: Failure) -> tuple[object, ...]:
    is_plain = failure.symptom == "failure" and failure.exception != "AssertionError"
    message = steady_part(failure.message) if is_plain else ""
    return failure.symptom, failure.phase, failure.exception, failure.exit_code, message
