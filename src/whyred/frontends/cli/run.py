"""The commands for running a suite in CI: `run` and `plan`."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import INTERRUPTED, TERMINAL, Markdown, show

slow_option = click.option(
    "--slow",
    type=click.Choice(["skip", "only", "include"]),
    default="include",
    help="What to do with the tests that the history shows to be slow.",
)


@click.command(cls=options.PytestCommand)
@click.option("--timeout", metavar="TIME", help="Fail and kill a test that takes longer.")
@options.memory_limit_option
@click.option("--retries", type=click.IntRange(0, 100), metavar="N", help="Retry in a new process.")
@click.option("--fail-on-flaky", is_flag=True, help="Fail even if a retry passes.")
@slow_option
@click.option("--shard", metavar="I/N", help="Run one part of N, counted from 1.")
@click.option("--plan", type=options.FILE, help="From `whyred plan`; the same for every shard.")
@click.option("--junit", type=options.FILE, help="[default: .whyred/junit.xml]")
@click.option(
    "--record",
    type=options.FILE,
    help="The run's record, to upload as an artifact.  [default: .whyred/last-run.json]",
)
@click.option("--diagnose", is_flag=True, help="Say why the tests fail, within --budget.")
@options.budget_option
@options.reset_option
@options.markdown_option
@options.origin_options
@options.python_option
@options.db_option
@options.json_option
def run(diagnose: bool, markdown: Path | None, as_json: bool, **flags: Any) -> int:
    """Run pytest under supervision, and record the run.

    A crash, a hang or a lack of memory fails only that test. The exit status is 0 when nothing
    blocks, and 1 when something does.
    """
    from whyred.ci.run import render
    from whyred.frontends.api import run as api

    if diagnose and not markdown and os.environ.get("GITHUB_STEP_SUMMARY"):
        markdown = Path(os.environ["GITHUB_STEP_SUMMARY"])
    origin, report = options.take_origin(flags), Markdown(markdown, as_json)
    quiet = as_json or report.is_printed
    log = partial(click.echo, err=quiet)
    done, diagnosed = api.run(
        origin, **flags, diagnose=diagnose, quiet=quiet, observer=TERMINAL, log=log
    )
    recording = done.recording
    if as_json:
        paths = {"junit": str(done.junit), "record": str(done.record)}
        show(
            render.as_document(recording, diagnosed, blocks=done.blocks, notes=done.notes, **paths)
        )
    if markdown:
        report.write(render.as_markdown(recording, done.notes, diagnosed))
    return INTERRUPTED if done.was_interrupted else int(done.blocks)


@click.command()
@click.option("--shards", type=click.IntRange(1, 10_000), metavar="N", help="The number of shards.")
@click.option("--target", metavar="TIME", help="Use enough shards to stay under this.")
@click.option("--job", metavar="NAME", help="Use this job's times.  [default: all jobs]")
@slow_option
@click.option(
    "--runner",
    "runners",
    multiple=True,
    metavar="JOB=SIZE",
    help="Warn of tests that need more memory than JOB has.",
)
@click.option("--output", type=options.FILE, help="[default: .whyred/plan.json]")
@options.db_option
@options.json_option
def plan(as_json: bool, **flags: Any) -> int:
    """Divide a suite among shards by its measured times."""
    from whyred.ci.shards import render
    from whyred.frontends.api import history as api

    done, path = api.plan(**flags)
    if as_json:
        show(render.as_document(done.plan, path, done.memory_warnings, done.notes))
    else:
        show(
            render.as_text(
                done.plan, path, done.slow, done.memory_warnings, done.notes, flags["job"]
            )
        )
    return 0
