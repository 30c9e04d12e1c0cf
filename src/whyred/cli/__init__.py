"""Parse, call, print. Each command imports what it needs when it runs, to keep `--help` quick."""

import gc
import signal
import sys
from typing import NoReturn

import click

from whyred import __version__
from whyred.cli.commands import diagnose, env, profile, replay, split
from whyred.cli.forge import bot, sync
from whyred.cli.history import history, ingest, store
from whyred.cli.hunt import hunt
from whyred.cli.output import complain
from whyred.cli.quarantine import quarantine
from whyred.cli.run import plan, run
from whyred.cli.serve import serve
from whyred.cli.triage import triage
from whyred.model.errors import UsageError

MISUSE, OUR_BUG, INTERRUPTED = 2, 3, 130


@click.group(
    commands=[
        diagnose,
        replay,
        hunt,
        profile,
        split,
        run,
        plan,
        quarantine,
        ingest,
        sync,
        triage,
        bot,
        serve,
        history,
        store,
        env,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="whyred")
def whyred() -> None:
    """Find out why a test fails, and prove it by experiment.

    Start with:  whyred diagnose --from ci.log
    """


def main() -> NoReturn:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, signal.default_int_handler)  # Each ends as Ctrl-C does.
    try:
        status = whyred(prog_name="whyred", standalone_mode=False)
    except UsageError as error:
        complain(error)
        status = MISUSE
    except click.ClickException as error:
        error.show()
        status = MISUSE
    except click.Abort:
        status = INTERRUPTED
    except Exception:
        import traceback

        traceback.print_exc()
        click.echo("whyred: this is our bug. Please report it, with `whyred env`.", err=True)
        status = OUR_BUG
    gc.freeze()  # A last collection of all that we imported can take a fifth of a second.
    sys.exit(status)
