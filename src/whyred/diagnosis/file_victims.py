"""Take a file that cannot be collected as the victim."""

from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.ids import affects, file_of, is_file
from whyred.diagnosis.engine.logged import resembles
from whyred.diagnosis.engine.proof import plain_trial
from whyred.diagnosis.model import Sources
from whyred.diagnosis.not_installed import require_installed
from whyred.reports import Report
from whyred.reports.model import LoggedRun
from whyred.reports.uncollected import uncollected_files
from whyred.trials.executor import LEFT_OUT, TrialExecutor
from whyred.trials.finding import from_rootdir
from whyred.trials.model.trial import Trial


def file_victims(
    executor: TrialExecutor, test: str | None, report: Report | None, sources: Sources
) -> list[LoggedRun]:
    """Return the files that the user asks about, once the suite has been collected.

    Those are the file of `test`, if it cannot be collected, or else all such files in the report.
    """
    suite, root = executor.suite, Path(executor.configuration.root)
    known = [*suite.files, *suite.conftests, *suite.uncollected]
    logged = uncollected_files(report, root, known) if report else []
    victims = _named(executor, from_rootdir(test, executor), report, logged) if test else logged
    for each in victims:
        failure = suite.failure_to_collect(each.victim)
        is_logged = failure and each.failure and resembles(failure, each.failure)
        if failure and not (is_logged or sources.green_commit or sources.green_file):
            require_installed(executor.setup, each.victim, failure)
    if victims:  # Such files are now the subject, and no test can affect them.
        executor.notes[:] = [note for note in executor.notes if not note.startswith(LEFT_OUT)]
    return victims


def _named(
    executor: TrialExecutor, test: str, report: Report | None, logged: list[LoggedRun]
) -> list[LoggedRun]:
    suite, file = executor.suite, file_of(test)
    if not Path(executor.configuration.root, file).is_file():
        return []
    told = next((each for each in logged if affects(each.victim, file)), None)
    if not told and report and not is_file(test) and report.main.results:
        return []  # The report's run did collect it, so what stops it here is another matter.
    if told or (test not in suite.tests and suite.failure_to_collect(test)):
        note = f"{executor.setup.runner} cannot collect the file of {test}, so we diagnosed that."
        told = told or LoggedRun(file, (), exact=True)
        return [replace(told, victim=file, notes=() if is_file(test) else (note,))]
    if not (is_file(test) and file in suite.files):
        return []
    if executor.run(plain_trial(executor, Trial((file,)))).failure:
        return [LoggedRun(file, (), exact=True)]
    first = next((each for each in suite.tests if file_of(each) == file), f"{file}::TEST")
    hint = f"name one of its tests, such as {executor.configuration.spelled(first)}"
    raise UsageError(f"{executor.setup.runner} can collect {file}", hint)
