"""The command line. A command parses its flags, calls the API, prints, and returns its exit status.

Commands import what they need when they run, to keep `--help` quick.
"""

import errno
import gc
import io
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from whyred import __version__
from whyred.core.errors import UsageError
from whyred.frontends.cli.diagnosis import diagnose, env, hunt, replay
from whyred.frontends.cli.forge import bot, investigate, sync
from whyred.frontends.cli.history import history, ingest, store, triage
from whyred.frontends.cli.output import INTERRUPTED, escape_unencodable, show_as_json, show_error
from whyred.frontends.cli.performance import profile, split
from whyred.frontends.cli.quarantine import quarantine
from whyred.frontends.cli.run import plan, run
from whyred.frontends.cli.serve import mcp, serve

USAGE_ERROR, INTERNAL_ERROR = 2, 3
OS_ERROR_HINTS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "free some space on that disk"),
    **dict.fromkeys((errno.EROFS, errno.EACCES), "check who may read and write there"),
    errno.EMFILE: "raise `ulimit -n`, or lower --jobs",
}


@click.group(
    commands=[
        *(diagnose, replay, hunt, profile, split, env),
        *(run, plan, quarantine, ingest, triage, history, store),
        *(sync, bot, investigate, serve, mcp),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="whyred")
def whyred() -> None:
    """Find out why a test fails, and prove it by experiment.

    After pytest has failed, start with:  whyred diagnose
    """


def main() -> NoReturn:
    try:
        escape_unencodable()
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, signal.default_int_handler)  # Each ends as Ctrl-C does.
        status = _run()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    except KeyboardInterrupt:
        status = INTERRUPTED
    gc.freeze()  # The final collection of all our imports can take 0.2 s.
    sys.exit(status)


def _run() -> int | None:
    try:
        status: int | None = whyred(prog_name="whyred", standalone_mode=False)
    except UsageError as error:
        return _refuse(error)
    except click.ClickException as error:
        from whyred.core.secrets.masking import mask

        error.show(text := io.StringIO())  # It may quote an argument that was meant for pytest.
        click.echo(mask(text.getvalue()), err=True, nl=False)
        show_as_json(UsageError(error.format_message(), "see --help"))
        return USAGE_ERROR
    except click.Abort:
        return INTERRUPTED
    except Exception as error:
        return _report_exception(error)
    return status


def _refuse(error: UsageError) -> int:
    show_error(error)
    with suppress(OSError):  # Standard output may be on the disk that is full.
        show_as_json(error)
    return USAGE_ERROR


def _report_exception(error: Exception) -> int:
    cause: BaseException | None = error
    while cause:  # Python and libraries wrap an interrupt that comes at a bad moment.
        if isinstance(cause, KeyboardInterrupt):
            return INTERRUPTED
        cause = cause.__cause__
    if isinstance(error, OSError) and error.errno in OS_ERROR_HINTS:
        message = f"cannot use {error.filename or 'a file'}: {error.strerror}"
        return _refuse(UsageError(message, OS_ERROR_HINTS[error.errno]))
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        return _refuse(
            UsageError(str(error.strerror), "free some space on its disk, or set TMPDIR")
        )
    import traceback

    from whyred.core.secrets.masking import mask

    click.echo(mask("".join(traceback.format_exception(error))), err=True, nl=False)
    click.echo("whyred: this is our bug. Please report it, with `whyred env`.", err=True)
    show_as_json(UsageError(f"this is our bug: {error!r}", "report it, with `whyred env`"))
    return INTERNAL_ERROR
