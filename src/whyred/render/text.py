"""Labelled rows for a terminal."""

import re
import textwrap

import click

Row = tuple[str, list[str]]
WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    """A test's name or message must not steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH - 11, break_long_words=False, break_on_hyphens=False)


def table(rows: list[Row], width: int = 9) -> str:
    lines = []
    for label, values in rows:
        for index, value in enumerate(values):
            heading = click.style(label.ljust(width), bold=True) if index == 0 else " " * width
            lines.append(f"  {heading}{plain(value)}")
    return "\n".join(lines)


def coloured_diff(diff: str) -> str:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = ("\t".join(map(plain, line.split("\t"))) for line in diff.splitlines())
    return "".join(click.style(line, fg=colours.get(line[:1])) + "\n" for line in lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def percent(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.095 or not rate else f"{rate:.1%}"
