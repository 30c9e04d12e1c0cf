"""Make the trials of one side of a rerun, and read their outcomes as CI's reports are read."""

from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.triage.model import RerunResults
from whyred.core.errors import ConnectionRefused, UsageError
from whyred.core.ids import Order, file_of, identity
from whyred.core.secrets.aliases import AliasResolver
from whyred.reports.signatures import of_python
from whyred.reports.text import clean_lines
from whyred.reports.tracebacks import parse_failure
from whyred.trials.model.code import Code, Unavailable
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.runners.python.runner import PythonRunner


class Side:
    def __init__(self, runner: PythonRunner, commit: str | None, where: str) -> None:
        """A commit of None is the working tree. `where` names the side in a sentence."""
        self.runner, self.commit, self.where = runner, commit, where
        self.checkout, self.collect = runner.copies.checkout, cache(runner.collect_other_code)

    @cached_property
    def code(self) -> Code:
        """Ignored files may have been made from the change, so they stay only for a `build`."""
        tracked = self.checkout.files(Code(self.commit))
        ignored = () if self.runner.setup.build else self.checkout.ignored - tracked.keys()
        made = sorted(path for path in ignored if not path.endswith(".egg-info"))
        return Code(self.commit, edits=tuple((path, None) for path in made))

    def alone(self, test: str) -> Trial | None:
        """Return None if this side has no such test. Raises Unavailable if that is unclear."""
        file = file_of(test)
        if Path(file).anchor or ".." in Path(file).parts:  # A report may not choose other files.
            raise self.obstacle("it lies outside the project")
        folder = self.runner.setup.project.resolve().relative_to(self.checkout.top)
        if self.checkout.read(self.code, (folder / file).as_posix()) is None:
            return None
        try:
            suite = self.collect(self.code, (file,))
        except UsageError:
            raise self.obstacle() from None
        if ids := _ids_of(test, suite.tests):
            return Trial(
                ids, Conditions(files=(file,)), record="reports", proof=True, code=self.code
            )
        if suite.errors or file not in map(file_of, suite.tests):
            raise self.obstacle()
        return None

    def whole_suite(self, tests: list[str]) -> Trial:
        """Return a trial that collects the whole suite, and runs it as far as those tests."""
        self.runner.use_suite(suite := self.collect(self.code))
        wanted = [each for test in tests for each in _ids_of(test, suite.tests)]
        if suite.errors or not wanted:
            raise self.obstacle()
        order = suite.tests[: max(map(suite.tests.index, wanted)) + 1]
        return Trial(order, record="reports", proof=True, code=self.code)

    def obstacle(self, detail: str = "") -> Unavailable:
        return Unavailable(f"pytest does not run it {self.where}{detail and f' ({detail})'}")


def with_run(earlier: RerunResults, test: str, outcome: Outcome) -> RerunResults:
    """Add the test's worst result. Nothing is added if it did not run to a pass or a failure."""
    if outcome.refused:
        raise ConnectionRefused(outcome.refused)
    ids = _ids_of(test, tuple(report.test for report in outcome.reports))
    own = [report for report in outcome.reports if report.test in ids]
    if failed := next((report for report in own if report.status == "failed"), None):
        failure = parse_failure(list(clean_lines(failed.text)), failed.summary, failed.phase)
        return replace(earlier, failures=(*earlier.failures, of_python(failure)))
    return replace(earlier, passes=earlier.passes + any(r.status == "passed" for r in own))


def _ids_of(test: str, tests: Order) -> Order:
    """A masked id may stand for several cases."""
    wanted = set(map(identity, AliasResolver(tests).ids([test])))
    return tuple(each for each in tests if identity(each) in wanted)
