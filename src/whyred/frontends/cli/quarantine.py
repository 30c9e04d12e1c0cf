"""The `quarantine` commands."""

import os
from contextlib import chdir
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.cli import options
from whyred.frontends.cli.output import show
from whyred.frontends.cli.progress import progress

if TYPE_CHECKING:
    from whyred.ci.quarantine.workflow import QuarantineManager
    from whyred.trials.model.trial import Outcome
    from whyred.trials.replays import Replay

apply_option = click.option("--apply", is_flag=True, help="Write that to the quarantine file.")
owner_option = click.option("--owner", metavar="NAME", help="Who mends it.  [default: git's user]")


@click.group(invoke_without_command=True)
@options.db_option
@options.json_option
@click.pass_context
def quarantine(context: click.Context, db: str | None, as_json: bool) -> Any:
    """Keep the list of tests that run, but cannot fail a job. Alone, it lists them."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"db": db, "as_json": as_json}}
        return None
    return context.invoke(list_, db=db, as_json=as_json)


@quarantine.command("list")
@options.db_option
@options.json_option
def list_(db: str | None, as_json: bool) -> int:
    """Show each entry, its progress toward release, and whether it is stale or has expired."""
    from whyred.ci.quarantine import render

    found = _keeper(db).statuses()
    show((render.statuses_as_document if as_json else render.statuses_as_text)(found))
    return 0


@quarantine.command()
@click.argument("test", shell_complete=options.paths)
@click.option("--reason", required=True, metavar="TEXT")
@owner_option
@click.option("--platform", multiple=True, metavar="NAME", help="linux, macos, windows, or a job.")
@click.option("--link", default="", metavar="URL", help="Its issue.")
@click.option("--expires", metavar="WHEN", help="A date, or such as 30d.  [default: 90d]")
@click.option("--skip", is_flag=True, help="Do not run it: for one that crashes or hangs.")
@options.db_option
@options.json_option
def add(
    test: str,
    reason: str,
    owner: str | None,
    platform: tuple[str, ...],
    link: str,
    expires: str | None,
    skip: bool,
    db: str | None,
    as_json: bool,
) -> int:
    """Quarantine TEST: the id of a test, or of its function, class or file."""
    from whyred.ci.quarantine import render
    from whyred.ci.quarantine.model import Quarantined
    from whyred.core.text import plain

    if not reason.strip():
        raise UsageError("the reason is empty", "say why, for whoever reviews it")
    keeper, until = _keeper(db), _date(expires) if expires else None
    entry = Quarantined(test, reason, _owner(owner), platform, link, expires=until, skip=skip)
    entry = keeper.add(entry)
    path = os.path.relpath(keeper.file_of(entry))
    text = plain(f"Quarantined {entry.id} until {entry.expires}. Commit {path}.")
    show(render.entries_as_document([entry]) if as_json else text)
    return 0


@quarantine.command()
@click.argument("test", shell_complete=options.paths)
@options.db_option
@options.json_option
def remove(test: str, db: str | None, as_json: bool) -> int:
    """Take TEST out at once, without the checks of `release`."""
    from whyred.ci.quarantine import render
    from whyred.core.text import plain

    removed = _keeper(db).remove(test)
    show(render.entries_as_document(removed) if as_json else plain(f"Removed {test}."))
    return 0


@quarantine.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most N.  [default: 5]")
@owner_option
@apply_option
@options.db_option
@options.json_option
def suggest(
    limit: int | None, owner: str | None, apply: bool, db: str | None, as_json: bool
) -> int:
    """Name the flaky tests on trunk that cost the most. A broken test is never among them."""
    from whyred.ci.quarantine import render

    found, more = _keeper(db).suggest(_owner(owner), limit, apply=apply)
    if as_json:
        show(render.entries_as_document(found, more=more, applied=apply))
    else:
        show(render.suggestions_as_text(found, more, applied=apply))
    return 0


@quarantine.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@apply_option
@options.python_option
@options.budget_option
@options.reset_option
@options.db_option
@options.json_option
def release(test: str | None, apply: bool, db: str | None, as_json: bool, **flags: Any) -> int:
    """Put on probation each test that has passed often enough, and passes its saved replay.

    With TEST, the exit status is 1 if it has to stay.
    """
    from whyred.ci.quarantine import render
    from whyred.core.projects import projects_with
    from whyred.diagnosis.replay import run_replay

    keeper = _keeper(db)
    if flags["python"] and os.path.exists(flags["python"]):
        flags["python"] = os.path.abspath(flags["python"])

    def replayer(saved: "Replay") -> "Outcome":
        project = keeper.scope.project
        homes = projects_with(saved.order[-1], project) if saved.order else []
        with chdir(homes[0] if homes and homes != [project] else os.curdir), progress() as say:
            return run_replay(options.make_setup(**flags), saved, "the saved replay", say)

    found = keeper.release(test, replayer, apply=apply)
    show((render.statuses_as_document if as_json else render.statuses_as_text)(found))
    is_ready = any(each.note == "released" or each.state == "served" for each in found)
    if found and not (as_json or (apply and is_ready)):
        show("\nNothing has changed yet: --apply writes that." if is_ready else "\nNone is ready.")
    return int(bool(test) and not all(each.entry.probation_until for each in found))


def _keeper(db: str | None) -> "QuarantineManager":
    from whyred.ci.quarantine.workflow import QuarantineManager
    from whyred.ci.trends.workflow import HistoryScope

    return QuarantineManager(HistoryScope(*options.project_settings(db)))


def _owner(given: str | None) -> str:
    from pathlib import Path

    from whyred.core import git

    return given or (git.output(Path.cwd(), "config", "user.name") or "").strip()


def _date(text: str) -> date:
    from whyred.ci.quarantine.file import today
    from whyred.core.settings import parse_duration

    try:
        is_age = text[-1].isalpha()
        return (
            today() + timedelta(seconds=parse_duration(text))
            if is_age
            else date.fromisoformat(text)
        )
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date", "write it as 2031-05-17 or 30d") from None
