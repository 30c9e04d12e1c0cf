"""Results on standard output or in a file, and complaints on standard error."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from whyred.core.errors import UsageError

INTERRUPTED = 130  # Our exit status then


def escape_unencodable() -> None:
    """A test's name or error may hold any character, and a pipe on Windows takes few of them."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(result: object) -> None:
    """A text was masked as it was rendered, since a patch within it must stay as it is."""
    import json

    from whyred.core.secrets.masking import masked

    if isinstance(result, str) and not (sys.stdout.encoding or "").lower().startswith("utf"):
        from whyred.performance.profile.curve import in_ascii

        result = in_ascii(result)
    click.echo(result if isinstance(result, str) else json.dumps(masked(result), indent=2))


def complain(error: UsageError) -> None:
    """A message may quote a file's name, which must not steer the terminal."""
    from whyred.core.secrets.masking import mask, mask_echoes
    from whyred.core.text import printable

    message = mask(mask_echoes(f"whyred: {error}", str(error)))
    click.echo("\n".join(map(printable, message.expandtabs().splitlines())), err=True)
    if error.hint:
        click.echo(f"Next: {mask(error.hint)}", err=True)


class Markdown:
    """Where `--markdown` goes. A file that cannot be written is refused before any work."""

    def __init__(self, path: Path | None, as_json: bool) -> None:
        self.path, self.is_printed = path, path == Path("-")
        if as_json and self.is_printed:
            raise UsageError(
                "--json and --markdown - both want the output", "give --markdown a file"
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
    """Where `--html` goes. A folder that cannot be written is refused before any work."""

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
