"""Print results on standard output or write them to files, and print errors on standard error."""

import io
import os
import sys
import threading
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError
from whyred.frontends.api import Observer
from whyred.frontends.cli.progress import progress

INTERRUPTED = 130  # The exit status after Ctrl-C
_has_shown = threading.Event()


def escape_unencodable() -> None:
    """Escape the characters that a stream cannot encode, which is common with pipes on Windows."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(result: object) -> None:
    """Print text as it is, or a document as masked JSON. Renderers mask text, and spare patches."""
    import json

    from whyred.core.secrets.masking import masked

    if isinstance(result, str) and not (sys.stdout.encoding or "").lower().startswith("utf"):
        from whyred.performance.profile.curve import in_ascii

        result = in_ascii(result)
    click.echo(result if isinstance(result, str) else json.dumps(masked(result), indent=2))
    _has_shown.set()


def show_as_json(error: UsageError) -> None:
    """Under --json, standard output holds one document, even if a command ends without a result."""
    from whyred.core.secrets.masking import mask_echoes

    if "--json" in takewhile("--".__ne__, sys.argv[1:]) and not _has_shown.is_set():
        show(
            {"format": 1, "error": mask_echoes(str(error), str(error)), "hint": error.hint or None}
        )


def show_error(error: UsageError) -> None:
    """Print an error and its hint, without secrets or control characters."""
    from whyred.core.secrets.masking import mask, mask_echoes
    from whyred.core.text import printable

    message = mask(mask_echoes(f"whyred: {error}", str(error)))
    click.echo("\n".join(map(printable, message.expandtabs().splitlines())), err=True)
    if error.hint:
        click.echo(f"Next: {mask(error.hint)}", err=True)


TERMINAL = Observer(progress, show_error)


class Markdown:
    """The destination of `--markdown`. It refuses an unwritable file before any work is done."""

    def __init__(self, path: Path | None, as_json: bool) -> None:
        path = None if path == Path() else path  # "$GITHUB_STEP_SUMMARY" is empty outside CI.
        self.path, self.is_printed = path, path == Path("-")
        if as_json and self.is_printed:
            raise UsageError(
                "--json and --markdown - both need standard output", "give --markdown a file"
            )
        if not self.is_printed:
            self.write("")

    def write(self, text: str) -> None:
        if self.is_printed:
            show(text)
        elif self.path:
            try:
                with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                    file.write(text)
            except OSError as error:
                message = f"cannot write {self.path}: {error.strerror}"
                raise UsageError(message, "name another file") from None


class Html:
    """The destination of `--html`. It refuses an unwritable folder before any work is done."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        folders = path.absolute().parents if path else ()
        nearest = next((each for each in folders if os.path.lexists(each)), None)
        if nearest and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UsageError(f"cannot write in {nearest}", "name another file")

    def write(self, title: str, findings: Sequence[Any], **more: Any) -> None:
        if self.path:
            from whyred.core.files import write_file
            from whyred.core.secrets.masking import masked
            from whyred.frontends.web.html import page

            values = masked({"title": title, "findings": findings, **more})
            write_file(self.path, page("report", **values))
