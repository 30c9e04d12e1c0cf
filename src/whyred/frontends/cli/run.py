"""The commands for running a suite in CI: `run` and `plan`."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.cli import options
from whyred.frontends.cli.history import keep_diagnoses
from whyred.frontends.cli.output import INTERRUPTED, Markdown, show
from whyred.frontends.cli.progress import progress

slow_option = click.option(
    "--slow",
    type=click.Choice(["skip", "only", "include"]),
    default="include",
    help="What to do with the tests that the history shows to be slow.",
)


@click.command(cls=options.PytestCommand)
@click.option("--timeout", metavar="TIME", help="Fail and kill a test that takes longer.")
@options.memory_limit_option
@click.option("--retries", type=click.IntRange(0, 100), metavar="N", help="Each in a new process.")
@click.option("--fail-on-flaky", is_flag=True, help="Fail even if a retry passes.")
@slow_option
@click.option("--shard", metavar="I/N", help="Run one part of N, counted from 1.")
@click.option("--plan", type=options.FILE, help="From `whyred plan`; the same for every shard.")
@click.option("--junit", type=options.FILE, help="[default: .whyred/junit.xml]")
@click.option(
    "--record", type=options.FILE, help="For an artifact.  [default: .whyred/last-run.json]"
)
@click.option("--diagnose", is_flag=True, help="Say why the first failures fail, within --budget.")
@options.budget_option
@options.reset_option
@options.markdown_option
@options.origin_options
@options.python_option
@options.db_option
@options.json_option
def run(
    timeout: str | None,
    retries: int | None,
    fail_on_flaky: bool,
    slow: Any,
    shard: str | None,
    plan: Path | None,
    junit: Path | None,
    record: Path | None,
    diagnose: bool,
    markdown: Path | None,
    db: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Run pytest so that a crash, a hang or a lack of memory fails only that test, and record it.

    The exit status is 0 when nothing blocks, and 1 when something does.
    """
    from whyred.ci.run import render, workflow
    from whyred.ci.run.supervision import RunListener
    from whyred.core.settings import parse_duration
    from whyred.diagnosis.render.report import as_document, as_text

    origin, settings = options.take_origin(flags), options.project_settings(db)[1]
    if diagnose and not markdown and os.environ.get("GITHUB_STEP_SUMMARY"):
        markdown = Path(os.environ["GITHUB_STEP_SUMMARY"])
    setup, report = options.make_setup(**flags), Markdown(markdown, as_json)
    limit = timeout or settings.timeout
    request = workflow.RunRequest(
        origin,
        parse_duration(limit) if limit else None,
        settings.retries if retries is None else retries,
        fail_on_flaky or settings.fail_on_flaky,
        slow,
        _shard(shard) if shard else None,
        plan,
        junit,
        record,
        is_quiet=as_json or report.is_printed,
    )
    tell = partial(click.echo, err=request.is_quiet)  # Where pytest's output goes
    listener = RunListener(
        lambda dead: tell(f"\n{render.event(dead.test, dead.problems[-1].headline)}"),
        lambda test, n, most: tell(render.event(test, f"retry {n} of {most}")),
        lambda test, n, most: tell(render.event(test, f"repeat {n} of {most}, in its own order")),
    )
    done = workflow.run(setup, settings, request, listener)
    recording, diagnoses = done.recording, []
    if text := render.as_text(recording, done.notes, blocks=done.blocks, suggests=not diagnose):
        tell(text)
    if diagnose and not done.was_interrupted:
        from whyred.ci.run.diagnosing import diagnose_failures

        with progress() as say:
            diagnoses = list(diagnose_failures(setup, recording, done.record, say))
        for each in diagnoses:
            tell(as_text(each))
        documents = list(map(as_document, diagnoses))
        workflow.add_diagnoses(setup.project, done, documents)
        keep_diagnoses(db, documents)
    if as_json:
        paths = {"junit": str(done.junit), "record": str(done.record)}
        show(
            render.as_document(recording, diagnoses, blocks=done.blocks, notes=done.notes, **paths)
        )
    if markdown:
        report.write(render.as_markdown(recording, done.notes, diagnoses))
    return INTERRUPTED if done.was_interrupted else int(done.blocks)


@click.command()
@click.option("--shards", type=click.IntRange(1, 10_000), metavar="N", help="How many.")
@click.option("--target", metavar="TIME", help="Or as many as it takes to stay under this.")
@click.option("--job", metavar="NAME", help="Whose times to go by.  [default: all jobs']")
@slow_option
@click.option("--runner", multiple=True, metavar="JOB=SIZE", help="Its memory, to check tests by.")
@click.option("--output", type=options.FILE, help="[default: .whyred/plan.json]")
@options.db_option
@options.json_option
def plan(
    shards: int | None,
    target: str | None,
    job: str | None,
    slow: Any,
    runner: tuple[str, ...],
    output: Path | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Share a suite out among shards by its measured times, and write the plan that they follow."""
    import msgspec

    from whyred.ci.shards import render, workflow
    from whyred.ci.shards.model import PLAN_FILE
    from whyred.core.files import write_file
    from whyred.core.settings import own_folder, parse_duration

    if shards and target:
        raise UsageError("--shards and --target both set the number", "leave one out")
    if bad := [each for each in runner if "=" not in each]:
        raise UsageError(f"{bad[0]!r} is not a runner", "write it as --runner nightly=7G")
    project, settings = options.project_settings(db)
    sizes = {name: size for name, _, size in (each.rpartition("=") for each in runner)}
    settings = msgspec.structs.replace(settings, runners=settings.runners | sizes)
    seconds = parse_duration(target) if target else None
    done = workflow.plan(project, settings, job, slow, count=shards, target=seconds)
    path = os.path.relpath(output or own_folder(project) / PLAN_FILE)
    write_file(Path(path), msgspec.json.format(msgspec.json.encode(done.plan)) + b"\n")
    if as_json:
        show(render.as_document(done.plan, path, done.memory_warnings, done.notes))
    else:
        show(render.as_text(done.plan, path, done.slow, done.memory_warnings, done.notes))
    return 0


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise UsageError(f"{text!r} is not a shard", "write it as 2/8; the first is 1/8")
    return int(found[1]), int(found[2])
