"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from whyred.core.origin.model import Origin

FILE = click.Path(dir_okay=False, path_type=Path)


def paths(_: click.Context, __: click.Parameter, start: str) -> list["CompletionItem"]:
    """Have the shell complete a value as a path, although it need not be one."""
    from click.shell_completion import CompletionItem

    return [CompletionItem(start, type="file")]


json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON document.")
python_option = click.option(
    "--python",
    metavar="PATH",
    shell_complete=paths,
    help="The Python that runs your tests.  [default: the active environment, .venv, or PATH]",
)
runner_option = click.option(
    "--runner",
    type=click.Choice(["pytest", "unittest", "django"]),
    help="What runs your tests.  [default: from the log, the id or the project]",
)
budget_option = click.option(
    "--budget", metavar="TIME", help="Stop after this long.  [default: 10m]"
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Parallel trials.  [default: all cores]"
)
memory_limit_option = click.option(
    "--memory-limit", metavar="SIZE", help="Kill tests that use more, as a small CI runner would."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run trials on this Dask cluster, on a trusted network."
)
reset_option = click.option(
    "--reset",
    metavar="COMMAND",
    help="Run this before each trial to reset the tests' servers, whose data is then disposable.",
)
copy_server_option = click.option(
    "--copy-server",
    "copy_servers",
    metavar="HOST[:PORT]",
    multiple=True,
    help="Let trials have copies on this PostgreSQL or Redis, which is not on this machine.",
)
no_fork_option = click.option("--no-fork", is_flag=True, help="Run every trial in a fresh process.")
no_mount_option = click.option(
    "--no-mount", is_flag=True, help="Undo file changes from a journal, without overlay mounts."
)
db_option = click.option(
    "--db",
    metavar="URL",
    envvar="WHYRED_DB",
    shell_complete=paths,
    help="The history: a SQLite file, or a PostgreSQL URL.  [default: WHYRED_DB, else in .whyred/]",
)
commit_option = click.option("--commit", metavar="SHA", help="[default: from CI, else from git]")
only_jobs_option = click.option(
    "--job", "only_jobs", metavar="NAME", multiple=True, help="Only this job; * matches anything."
)
markdown_option = click.option(
    "--markdown", type=FILE, help="Append a report to this file; - prints it."
)
html_option = click.option("--html", type=FILE, help="Also write a self-contained HTML report.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what the bot would do, and change nothing on the forge."
)


def trial_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say how a search runs its trials."""
    where = reset_option, no_mount_option, no_fork_option, memory_limit_option, scheduler_option
    for option in (copy_server_option, *where, jobs_option, budget_option, python_option):
        command = option(command)
    return command


def forge_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that name a repository on a forge."""
    kinds = click.Choice(["github", "gitea"])
    for option in (
        click.option(
            "--forge-url", metavar="URL", help="Its API.  [default: from CI, else GitHub's]"
        ),
        click.option("--forge", type=kinds, help="[default: from its URL]"),
        click.option(
            "--repository", metavar="OWNER/NAME", help="[default: from CI, else from git]"
        ),
    ):
        command = option(command)
    return command


def origin_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that identify a CI run. `take_origin` collects their values."""
    number, from_ci = click.IntRange(1, 10**9), "  [default: from CI]"
    for option in (
        click.option("--pull-request", "--pr", type=number, metavar="N", help=from_ci.strip()),
        click.option(
            "--build", metavar="ID", help="Tells apart runs of a job that are not retries."
        ),
        click.option("--attempt", type=number, metavar="N", help=f"2 for a first retry.{from_ci}"),
        click.option("--job", metavar="NAME", help=f"One for each leg of a matrix.{from_ci}"),
        click.option("--branch", metavar="NAME", help="[default: from CI, else from git]"),
        commit_option,
    ):
        command = option(command)
    return command


def take_origin(flags: dict[str, Any], at: float | None = None) -> "Origin":
    from whyred.core.origin.model import Origin

    names = "commit", "branch", "job", "attempt", "build", "pull_request"
    return Origin(**{name: flags.pop(name) for name in names}, at=at)


class PytestCommand(click.Command):
    """A command that takes everything after `--` as `pytest_args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:cut])
        except click.UsageError as error:
            if isinstance(error, click.NoSuchOption) or "extra argument" in error.message:
                hint = f"pytest's own arguments go last: {ctx.command_path} -- ..."
                raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None
            raise
        ctx.params["pytest_args"] = tuple(args[cut + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST_ARGS]"]
