"""Read the toolchain and the seeds from a session's header."""

import re
from collections.abc import Sequence

from whyred.reports.model import Shuffle, Toolchain

_PLATFORM = re.compile(r"(?:platform|\[gw\d+\]) (\w+) -- Python ([\w.+]+)(?:\S* pytest-([\w.+]+))?")
_PLUGINS = re.compile(r"plugins: (.*)")
_PLUGIN = re.compile(r"(\S+)-(\d\S*)")
_ROOTDIR = re.compile(r"rootdir: ([^,]*[^,\s])")
_TOX = re.compile(r"cachedir: (?:.*[/\\])?\.tox[/\\]([\w.-]+)[/\\]")
_RANDOMLY = re.compile(r"Using --randomly-seed=(-?\d{1,100})")
_DJANGO = re.compile(r"django: (?:version: \S+ )?settings: ([\w.]+) \(from (?:option|env)\)")
_COLLECTED = re.compile(r"(?:collecting \.\.\. )?collected \d+ items?\s*")
_ORDER_SEED = re.compile(r"Using --random-order-seed=(\S+)")
_ORDER_BUCKET = re.compile(r"Using --random-order-bucket=(\w+)")


def read_toolchain(lines: Sequence[str]) -> Toolchain:
    found = next(filter(None, map(_PLATFORM.match, lines)), None)
    platform, python, pytest = found.groups() if found else (None, None, None)
    listed = _first(_PLUGINS, lines)
    plugins = None
    if listed is not None or (pytest and any(line.startswith("collect") for line in lines)):
        # A whole header without the line means that no plugin was installed.
        named = (_PLUGIN.fullmatch(plugin[:200]) for plugin in (listed or "").split(", "))
        plugins = {plugin[1]: plugin[2] for plugin in named if plugin}
    return Toolchain(python, pytest, platform, plugins)


def read_shuffle(lines: Sequence[str]) -> Shuffle:
    seed = _first(_RANDOMLY, lines)
    return Shuffle(
        randomly_seed=None if seed is None else int(seed),
        random_order_seed=_first(_ORDER_SEED, lines),
        random_order_bucket=_first(_ORDER_BUCKET, lines),
    )


def read_arguments(lines: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments that the header reveals, and that the project's files do not supply."""
    settings = _first(_DJANGO, lines)
    return (f"--ds={settings}",) if settings else ()


def read_rootdir(lines: Sequence[str]) -> str:
    return _first(_ROOTDIR, lines) or ""


def read_notes(lines: Sequence[str]) -> tuple[str, ...]:
    name = _first(_TOX, lines)
    return (f"tox ran that session in its environment {name}.",) if name else ()


def ran_all(lines: Sequence[str]) -> bool:
    """Return whether pytest collected with no deselected tests, skipped files or errors."""
    return any(map(_COLLECTED.fullmatch, lines))


def _first(pattern: re.Pattern[str], lines: Sequence[str]) -> str | None:
    return next((found[1] for found in map(pattern.match, lines) if found), None)
