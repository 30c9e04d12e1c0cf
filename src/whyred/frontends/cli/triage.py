"""The `triage` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import Markdown, show
from whyred.frontends.cli.progress import progress

if TYPE_CHECKING:
    from whyred.ci.triage.model import Rerun, Triage


@click.command(cls=options.PytestCommand)
@options.commit_option
@click.option("--base", metavar="SHA", help="[default: where it left trunk, or its parent]")
@options.only_jobs_option
@click.option("--rerun", is_flag=True, help="Run each unknown test with and without the change.")
@options.markdown_option
@options.python_option
@options.budget_option
@options.reset_option
@options.db_option
@options.json_option
def triage(
    commit: str | None,
    base: str | None,
    only: tuple[str, ...],
    rerun: bool,
    markdown: Path | None,
    db: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Say which of a commit's failures are its own, from what `ingest` has stored.

    The exit status is 0 when each is flaky or already broken on trunk, and 1 when any blocks.
    """
    from whyred.ci.triage import render, workflow
    from whyred.core.origin.model import Origin

    def rerun_unknown(done: "Triage") -> Mapping[str, "Rerun"]:
        from whyred.ci.triage.rerun import rerun_unknown

        with progress() as say:
            return rerun_unknown(options.make_setup(**flags), done, say)

    report, (project, settings) = Markdown(markdown, as_json), options.project_settings(db)
    rerunner = rerun_unknown if rerun else None
    done = workflow.triage(project, settings, Origin(commit), base, only, rerunner)
    if not report.is_printed:
        show(render.as_document(done) if as_json else render.as_text(done))
    report.write(render.as_markdown(done))
    return 1 if done.blocks else 0
