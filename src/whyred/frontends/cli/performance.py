"""The commands `profile` and `split`."""

from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import TERMINAL, show


@click.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@options.python_option
@options.budget_option
@options.memory_limit_option
@options.no_fork_option
@options.no_mount_option
@options.reset_option
@options.copy_server_option
@options.json_option
def profile(as_json: bool, **flags: Any) -> int:
    """Say where time and memory go, in the suite or in TEST.

    For a suite, it ranks tests and fixtures, and points out loops that hide many cases. For one
    test, it measures each iteration, says what holds any growth, and whether splitting would help.
    """
    from whyred.frontends.api import performance as api
    from whyred.performance.profile.render import as_document, as_text

    show((as_document if as_json else as_text)(api.profile(**flags, observer=TERMINAL)))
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
@options.copy_server_option
@options.json_option
def split(as_json: bool, **flags: Any) -> int:
    """Print a verified patch that splits TEST's loop into tests.

    It refuses, with the reason and the line, when iterations depend on each other. The exit status
    is then 1.
    """
    from whyred.frontends.api import performance as api
    from whyred.performance.split.render import as_document, as_text
    from whyred.trials.model.splits import Offer

    render = as_document if as_json else as_text
    done = api.split(**flags, observer=TERMINAL, on_result=lambda result: show(render(result)))
    return 0 if isinstance(done.result, Offer) else 1
