"""Options that several commands share."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from whyred.core.origin.model import Origin
    from whyred.core.settings import Settings
    from whyred.trials.model.suite import Setup

FILE = click.Path(dir_okay=False, path_type=Path)


def paths(_: click.Context, __: click.Parameter, start: str) -> list["CompletionItem"]:
    """Has the shell complete a value as a path, though it need not be one."""
    from click.shell_completion import CompletionItem

    return [CompletionItem(start, type="file")]


json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON document.")
python_option = click.option(
    "--python",
    metavar="PATH",
    shell_complete=paths,
    help="The Python that runs your tests.  [default: the active environment, .venv, or PATH]",
)
budget_option = click.option(
    "--budget", metavar="TIME", help="Stop after this long.  [default: 10m]"
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Trials at once.  [default: all cores]"
)
memory_limit_option = click.option(
    "--memory-limit", metavar="SIZE", help="Kill the tests past this much, as a small runner would."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run trials on this Dask cluster, on a trusted network."
)
reset_option = click.option(
    "--reset",
    metavar="COMMAND",
    help="Run this before each trial to reset the tests' servers, whose data is then disposable.",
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
    "--job", "only", metavar="NAME", multiple=True, help="Only this job; * matches anything."
)
markdown_option = click.option(
    "--markdown", type=FILE, help="Add a report to this file; - prints it."
)
html_option = click.option("--html", type=FILE, help="Write a page too, which needs no other file.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what the bot would do, and change nothing on the forge."
)


def trial_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """For a search. Their values are arguments of `make_setup`."""
    where = reset_option, no_mount_option, no_fork_option, memory_limit_option, scheduler_option
    for option in (*where, jobs_option, budget_option, python_option):
        command = option(command)
    return command


def forge_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Their values are the arguments of `find_address`."""
    kinds = click.Choice(["github", "gitea"])
    for option in (
        click.option(
            "--forge-url",
            "url",
            metavar="URL",
            help="Of its API.  [default: from CI, else GitHub's]",
        ),
        click.option("--forge", "kind", type=kinds, help="[default: from its URL]"),
        click.option(
            "--repository", "name", metavar="OWNER/NAME", help="[default: from CI, else from git]"
        ),
    ):
        command = option(command)
    return command


def origin_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Which run this is. `take_origin` gathers their values."""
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
    """Passes all that follows `--` on, as `pytest_args`."""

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


def project_settings(db: str | None) -> tuple[Path, "Settings"]:
    from msgspec.structs import replace

    from whyred.core.settings import find_project, read_settings

    settings = read_settings(project := find_project())
    return project, replace(settings, db=db or settings.db)


def make_setup(
    python: str | None = None,
    budget: str | None = None,
    jobs: int | None = None,
    memory_limit: str | None = None,
    scheduler: str | None = None,
    reset: str | None = None,
    no_fork: bool = False,
    no_mount: bool = False,
    pytest_args: tuple[str, ...] = (),
    outputs: Iterable[Path | None] = (),
) -> "Setup":
    """Flags win over settings."""
    from whyred.core.settings import (
        find_project,
        parse_duration,
        parse_size,
        read_settings,
        usable_cores,
    )
    from whyred.trials.interpreter import find_python
    from whyred.trials.model.suite import Setup

    project = find_project()
    settings = read_settings(project)
    memory_limit = settings.memory_limit if memory_limit is None else memory_limit
    return Setup(
        project=project,
        python=find_python(python or settings.python, project),
        arguments=pytest_args or settings.pytest_args,
        budget=parse_duration(settings.budget if budget is None else budget),
        jobs=jobs or settings.jobs or usable_cores(),
        memory_limit=None if memory_limit is None else parse_size(memory_limit),
        overlay_limit=parse_size(settings.overlay_limit) if settings.overlay_limit else None,
        reset=settings.reset if reset is None else reset,
        scheduler=scheduler,
        fork=settings.fork and not no_fork,
        mount=settings.mount and not no_mount,
        outputs=tuple(os.path.abspath(each) for each in outputs if each),
    )
