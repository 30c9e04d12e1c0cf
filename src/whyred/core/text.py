"""Format text, numbers and labelled rows for a terminal."""

import re
import textwrap

from whyred.core.secrets.masking import mask

Row = tuple[str, list[str]]
WIDTH = 100
COLOURS = {"red": 31, "green": 32, "yellow": 33, "cyan": 36}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    """Mask secrets and escape control characters. Call it on each name or message that is shown."""
    return printable(mask(text))


def printable(text: str) -> str:
    """Escape control characters, so that a test's name or message cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def styled(text: str, *, colour: str | None = None, bold: bool = False) -> str:
    """Add a terminal's escape codes. The command line removes them where they would not show."""
    codes = [COLOURS[colour]] if colour else []
    return "".join(f"\x1b[{code}m" for code in ([*codes, 1] if bold else codes)) + f"{text}\x1b[0m"


def wrapped(text: str) -> list[str]:
    """Mask and then wrap the text, since a line break could separate a secret from its name."""
    return textwrap.wrap(mask(text), WIDTH - 11, break_long_words=False, break_on_hyphens=False)


def table(rows: list[Row], width: int = 9) -> str:
    lines = []
    for label, values in rows:
        for index, value in enumerate(values):
            heading = styled(label.ljust(width), bold=True) if index == 0 else " " * width
            lines.append(f"  {heading}{plain(value)}")
    return "\n".join(lines)


def coloured_diff(diff: str) -> str:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = ("\t".join(map(printable, line.split("\t"))) for line in diff.splitlines())
    return "".join(styled(line, colour=colours.get(line[:1])) + "\n" for line in lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    digits = 1 if seconds < 0.01 else 0
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{digits}f} ms"


def percent(rate: float) -> str:
    return f"{rate:.0%}" if rate >= 0.095 or not rate else f"{rate:.1%}"
