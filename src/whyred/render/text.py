"""Labelled rows for a terminal."""

import re
import textwrap

import click

from whyred.model.secrets import mask

Row = tuple[str, list[str]]
WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    """Each name and message in a report, a comment or an annotation passes through here."""
    return printable(mask(text))


def printable(text: str) -> str:
    """A test's name or message must not steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def wrapped(text: str) -> list[str]:
    """It is masked first, since a line's end could part a secret from its name."""
    return textwrap.wrap(mask(text), WIDTH - 11, break_long_words=False, break_on_hyphens=False)


def table(rows: list[Row], width: int = 9) -> str:
    lines = []
    for label, values in rows:
        for index, value in enumerate(values):
            heading = click.style(label.ljust(width), bold=True) if index == 0 else " " * width
            lines.append(f"  {heading}{plain(value)}")
    return "\n".join(lines)


def coloured_diff(diff: str) -> str:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = ("\t".join(map(printable, line.split("\t"))) for line in diff.splitlines())
    return "".join(click.style(line, fg=colours.get(line[:1])) + "\n" for line in lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def percent(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.095 or not rate else f"{rate:.1%}"
