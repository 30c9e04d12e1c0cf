"""The commands `diagnose`, `replay`, `hunt` and `env`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whyred.frontends.cli import options
from whyred.frontends.cli.output import TERMINAL, Html, Markdown, show

if TYPE_CHECKING:
    from whyred.diagnosis.hunt.model import Hunt
    from whyred.diagnosis.model import Diagnosis
    from whyred.diagnosis.whole_log.model import LogDiagnosis


@click.command(cls=options.PytestCommand)
@click.argument("test", required=False, shell_complete=options.paths)
@click.option(
    "--from",
    "source",
    metavar="FILE|URL",
    shell_complete=options.paths,
    help="The failing run: its log, JUnit XML, a reportlog, a record of `run`, test ids, or the "
    "address of a run, job or pull request on GitHub.",
)
@click.option(
    "--command",
    metavar="COMMAND",
    help="Diagnose this shell command, in any language, in place of TEST. Exit status 0 is green.",
)
@click.option(
    "--good",
    metavar="REF|FILE",
    shell_complete=options.paths,
    help="Where it was green: a commit, a CI log, a lock file, or the output of `pip freeze`.",
)
@click.option(
    "--build", metavar="COMMAND", help="Compile each other version of the code with this."
)
@click.option("--quick", is_flag=True, help="Stop at the first confirmed cause and culprits.")
@click.option("--fix", is_flag=True, help="Print a verified patch.")
@click.option("--apply", is_flag=True, help="Write that patch to your files.")
@options.html_option
@options.runner_option
@options.trial_options
@options.db_option
@options.json_option
def diagnose(html: Path | None, as_json: bool, **flags: Any) -> int:
    """Say why TEST fails, with proof and a command that replays it.

    TEST is a pytest id or a dotted name. Without it, all the failures in FILE are diagnosed, or
    else those of your last pytest or `whyred run`. The exit status is 0 when each has a confirmed
    cause, and 1 when not.
    """
    from whyred.diagnosis.model import Diagnosis
    from whyred.diagnosis.render import report
    from whyred.diagnosis.render.growing import GrowingReport
    from whyred.frontends.api import diagnosis as api

    def print_cause(found: Diagnosis) -> None:
        from whyred.diagnosis.render import whole_log

        printed.add(found.test)
        click.echo(report.title(found), err=True) if as_json else show(whole_log.answer(found))

    def print_step(found: Diagnosis) -> None:
        if text := growing.step(found):
            click.echo(text, err=True) if as_json else show(text)

    def print_result(result: "Diagnosis | LogDiagnosis") -> None:
        if isinstance(result, Diagnosis):
            document = report.as_document(result)
            show(document if as_json else growing.end(result))
            return page.write("Diagnosis", [document])
        from whyred.diagnosis.render import whole_log

        document = whole_log.as_document(result)
        show(document if as_json else whole_log.as_text(result, printed))
        more = {"fix": result.fix, "left": whole_log.remarks(result)}
        page.write(whole_log.headline(result), document["diagnoses"], **more)

    page, printed = Html(html), set[str]()
    growing = GrowingReport(looks_at_state=flags["fix"] or flags["apply"] or not flags["quick"])
    result = api.diagnose(
        **flags,
        outputs=[html],
        observer=TERMINAL,
        on_cause=print_cause,
        on_step=print_step,
        on_result=print_result,
    )
    return 0 if (result.verdict if isinstance(result, Diagnosis) else result).confirmed else 1


@click.command(cls=options.PytestCommand)
@click.argument("file", shell_complete=options.paths)
@options.python_option
@options.budget_option
@options.no_mount_option
@options.reset_option
@options.copy_server_option
@options.json_option
def replay(as_json: bool, **flags: Any) -> int:
    """Rerun the order saved in FILE, on the code as it is now.

    FILE may also be the JSON itself, as in the replays that the bot and the dashboard show.
    The exit status is 0 when the test passes, and 1 when not.
    """
    from whyred.diagnosis.render.replay import as_document, as_text
    from whyred.frontends.api import diagnosis as api

    victim, outcome = api.replay(**flags, observer=TERMINAL)
    show((as_document if as_json else as_text)(victim, outcome))
    return 0 if outcome.passed else 1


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
    "--seed",
    type=click.IntRange(0, 10**6),
    default=0,
    metavar="N",
    help="Picks the orders and seeds to try.",
)
@click.option("--fix", is_flag=True, help="Print one verified patch for the findings.")
@click.option("--apply", is_flag=True, help="Write that patch to your files.")
@options.markdown_option
@options.html_option
@click.option("--annotate", is_flag=True, help="Also print annotations for GitHub Actions.")
@options.runner_option
@options.trial_options
@options.db_option
@options.json_option
def hunt(
    markdown: Path | None, html: Path | None, annotate: bool, as_json: bool, **flags: Any
) -> int:
    """Find a suite's flaky tests before CI does, and diagnose each.

    The exit status is 1 when a finding is not in the baseline, and 0 otherwise.
    """
    from whyred.diagnosis.hunt import render
    from whyred.diagnosis.hunt.markdown import annotations, of_hunt
    from whyred.frontends.api import diagnosis as api

    def print_result(result: "Hunt") -> None:
        document = render.as_document(result)
        if not report.is_printed:
            show(document if as_json else render.as_text(result))
        for line in annotations(result) if annotate else ():
            click.echo(line, err=not is_text)
        report.write(of_hunt(result))
        more = {"leads": document["leads"], "fix": result.fix, "summary": render.summary(result)}
        page.write(render.headline(result), document["findings"], **more)

    report, page = Markdown(markdown, as_json), Html(html)
    is_text = not (as_json or report.is_printed)
    result = api.hunt(
        **flags,
        outputs=[markdown, html],
        observer=TERMINAL,
        on_finding=lambda found: click.echo(render.announcement(found), err=not is_text),
        on_result=print_result,
    )
    return 1 if result.new else 0


@click.command()
@options.python_option
@options.json_option
def env(python: str | None, as_json: bool) -> int:
    """Print the test environment for a bug report, without secrets."""
    from whyred.frontends.api import diagnosis as api
    from whyred.trials.render import as_text

    facts = api.environment(python)
    show({"format": 1, **facts} if as_json else as_text(facts))
    return 0
