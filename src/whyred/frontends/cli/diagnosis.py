"""The commands. Each returns its exit status."""

from pathlib import Path
from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.history import keep_diagnoses
from whyred.frontends.cli.output import Html, show
from whyred.frontends.cli.progress import progress


@click.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@click.option(
    "--from",
    "source",
    metavar="FILE",
    shell_complete=options.paths,
    help="The failing run: a pytest log, JUnit XML, a reportlog, a record of `run`, or ids.",
)
@click.option("--quick", is_flag=True, help="Stop at the first confirmed cause and culprits.")
@click.option("--fix", is_flag=True, help="Print a verified patch.")
@click.option("--apply", is_flag=True, help="Write that patch to your files.")
@options.html_option
@options.trial_options
@options.db_option
@options.json_option
def diagnose(
    test: str | None,
    source: str | None,
    quick: bool,
    fix: bool,
    apply: bool,
    html: Path | None,
    db: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Say why TEST fails, with proof and a command that replays it.

    TEST is a pytest id, and may be left out when FILE holds one failure. With neither, it takes the
    failure of the last `whyred run`. The exit status is 0 when a cause is confirmed, and 1
    when not.
    """
    from whyred.diagnosis import workflow
    from whyred.diagnosis.render.report import as_document, as_text

    setup, page = options.make_setup(**flags, outputs=[html]), Html(html)
    path = Path(source) if source else None
    with progress() as say:
        diagnosis = workflow.diagnose(setup, test, path, say, quick=quick, fix=fix or apply)
    try:
        diagnosis = workflow.with_fix_applied(diagnosis) if apply else diagnosis
    finally:
        document = as_document(diagnosis)
        show(document if as_json else as_text(diagnosis))
        keep_diagnoses(db, [document])
        page.write("Diagnosis", [document])
    return 0 if diagnosis.verdict.confirmed else 1


@click.command(cls=options.PytestCommand)
@click.argument("file", shell_complete=options.paths)
@options.python_option
@options.budget_option
@options.no_mount_option
@options.reset_option
@options.json_option
def replay(file: str, as_json: bool, **flags: Any) -> int:
    """Rerun the order saved in FILE, on the code as it is now.

    The exit status is 0 when the victim passes, and 1 when not.
    """
    from whyred.diagnosis.render.replay import as_document, as_text
    from whyred.diagnosis.replay import replay as run_replay

    with progress() as say:
        victim, outcome = run_replay(options.make_setup(**flags), Path(file), say)
    show((as_document if as_json else as_text)(victim, outcome))
    return 0 if outcome.passed else 1


@click.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@options.python_option
@options.budget_option
@options.memory_limit_option
@options.no_fork_option
@options.no_mount_option
@options.reset_option
@options.json_option
def profile(test: str | None, as_json: bool, **flags: Any) -> int:
    """Say where time and memory go, in the suite or in TEST.

    For a suite, it ranks tests and fixtures, and points out loops that hide many cases. For one
    test, it follows each iteration, says what holds any growth, and whether splitting would help.
    """
    from whyred.performance.profile import workflow
    from whyred.performance.profile.render import as_document, as_text

    with progress() as say:
        result = workflow.profile(options.make_setup(**flags), test, say)
    show((as_document if as_json else as_text)(result))
    return 0


@click.command(cls=options.PytestCommand)
@click.argument("test", shell_complete=options.paths)
@click.option("--apply", is_flag=True, help="Write the patch to your file.")
@options.python_option
@options.budget_option
@options.jobs_option
@options.no_fork_option
@options.no_mount_option
@options.reset_option
@options.json_option
def split(test: str, apply: bool, as_json: bool, **flags: Any) -> int:
    """Print a verified patch that turns TEST's loop into separate tests.

    It refuses, with the reason and the line, when iterations depend on each other. The exit status
    is then 1.
    """
    from whyred.performance.split import workflow
    from whyred.performance.split.render import as_document, as_text
    from whyred.trials.model.splits import Offer

    with progress() as say:
        done = workflow.split(options.make_setup(**flags), test, say)
    try:
        done = workflow.with_patch_applied(done) if apply else done
    finally:
        show((as_document if as_json else as_text)(done))
    return 0 if isinstance(done.result, Offer) else 1


@click.command()
@options.python_option
@options.json_option
def env(python: str | None, as_json: bool) -> int:
    """Print the test environment for a bug report, without secrets."""
    from whyred.core.settings import usable_cores
    from whyred.trials.environment import describe
    from whyred.trials.render import as_text

    facts = describe(options.make_setup(python).python, usable_cores())
    show({"format": 1, **facts} if as_json else as_text(facts))
    return 0
