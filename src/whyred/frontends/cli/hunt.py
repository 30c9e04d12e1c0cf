"""The `hunt` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.history import keep_diagnoses
from whyred.frontends.cli.output import Html, Markdown, show
from whyred.frontends.cli.progress import progress

if TYPE_CHECKING:
    from whyred.diagnosis.model import Diagnosis


@click.command(cls=options.PytestCommand)
@click.option(
    "--changed",
    is_flag=False,
    flag_value="",
    metavar="[BASE]",
    help="Only tests that are new or edited since BASE.  [default: the target branch, or trunk]",
)
@click.option("--baseline", type=options.FILE, help="Known findings, which do not fail the hunt.")
@click.option("--update-baseline", is_flag=True, help="Add this hunt's findings to that file.")
@click.option(
    "--seed", type=click.IntRange(0, 10**6), default=0, metavar="N", help="Picks orders and seeds."
)
@click.option("--fix", is_flag=True, help="Print one verified patch for the findings.")
@click.option("--apply", is_flag=True, help="Write that patch to your files.")
@options.markdown_option
@options.html_option
@click.option("--annotate", is_flag=True, help="Print annotations for GitHub Actions too.")
@options.trial_options
@options.db_option
@options.json_option
def hunt(
    changed: str | None,
    baseline: Path | None,
    update_baseline: bool,
    seed: int,
    fix: bool,
    apply: bool,
    markdown: Path | None,
    html: Path | None,
    annotate: bool,
    db: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Find a suite's flaky tests before CI does, and diagnose each.

    The exit status is 1 when there is a finding that the baseline does not know, else 0.
    """
    from whyred.diagnosis.hunt import render, workflow
    from whyred.diagnosis.hunt.markdown import annotations, of_hunt

    setup = options.make_setup(**flags, outputs=[baseline, markdown, html])
    report, page = Markdown(markdown, as_json), Html(html)
    is_text = not (as_json or report.is_printed)

    def announce(found: "Diagnosis") -> None:
        click.echo(render.announcement(found), err=not is_text)

    request = workflow.Request(seed, fix or apply, changed, baseline, update_baseline)
    with progress() as say:
        done = workflow.hunt(setup, request, say, announce)
    try:
        done = workflow.with_fix_applied(done) if apply else done
    finally:
        document = render.as_document(done)
        if not report.is_printed:
            show(document if as_json else render.as_text(done))
        for line in annotations(done) if annotate else ():
            click.echo(line, err=not is_text)
        report.write(of_hunt(done))
        keep_diagnoses(db, document["findings"])
        more = {"leads": document["leads"], "fix": done.fix, "summary": render.summary(done)}
        page.write(render.headline(done), document["findings"], **more)
    return 1 if done.new else 0
