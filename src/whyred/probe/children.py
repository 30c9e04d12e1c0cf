"""Have Python programs that the tests start run a piece of the probe first."""

from __future__ import annotations

import os
import re
import sys
from ast import literal_eval
from collections.abc import Mapping
from functools import cache
from os import fsdecode, putenv
from typing import Any

from . import import_hidden

FOLDER = os.path.join(os.path.dirname(__file__), "child")
VARIABLE = "WHYRED_CHILD"  # Read by child/sitecustomize.py
# By audit event, the arguments that hold the command and its variables
STARTS: dict[str, tuple[int, int | None]] = {
    "subprocess.Popen": (1, 3),
    "os.posix_spawn": (1, 2),
    "os.exec": (1, 2),
    "os.spawn": (2, 3),
    "os.system": (0, None),
}

_hidden: dict[str, Any] = {}


def inject(module: str, spec: Any, *, hidden: bool = False) -> None:
    """Each new interpreter will call that probe module's `in_child(spec)`. Forks do not.

    `hidden` keeps it out of `os.environ`. An audit hook must then call `on_start`.
    """
    wanted = {module.removeprefix(f"{__package__}."): spec}
    if hidden:
        _hidden.update(wanted)
        _export()
    else:
        os.environ.update(_variables(os.environ, wanted))


def inject_hidden(module: str, spec: Any) -> None:
    """Inject it without a trace in `os.environ`, even into children with their own variables."""
    inject(module, spec, hidden=True)
    _watch_starts()


@cache
def _watch_starts() -> None:
    def hook(event: str, arguments: Any) -> None:
        if event in STARTS:
            on_start(event, arguments)

    sys.addaudithook(hook)


def pass_on(name: str, value: str) -> None:
    """Add a variable to those of each child that gets its own, unless it is among them."""

    def hook(event: str, arguments: Any) -> None:
        if event in STARTS and (at := STARTS[event][1]) and type(arguments[at]) is dict:
            arguments[at].setdefault(name, value)

    sys.addaudithook(hook)


def on_start(event: str, arguments: Any) -> tuple[list[str], bool]:
    """Return the command that is about to start, and whether it gets our variables."""
    words, at = command_of(event, arguments), STARTS[event][1]
    variables = None if at is None else arguments[at]
    if variables is None:
        _export()  # A test may have replaced PYTHONPATH since.
        return words, True
    is_text = all(isinstance(name, str) for name in variables)
    if is_text and (type(variables) is dict or variables is os.environ):
        variables.update(_variables(variables, {}))
        return words, True
    return words, False


def command_of(event: str, arguments: Any) -> list[str]:
    """Return its words. A line for any shell becomes `sh -c LINE`."""
    command = arguments[STARTS[event][0]]
    if not isinstance(command, str | bytes):
        return [fsdecode(word) for word in command or ()]
    is_windows_line = os.name == "nt" and event == "subprocess.Popen"
    return (
        split_windows_line(fsdecode(command))
        if is_windows_line
        else ["sh", "-c", fsdecode(command)]
    )


def split_windows_line(line: str) -> list[str]:
    if shell := re.fullmatch(r'(?is)"?(?:[^ "]*\\)?cmd(?:\.exe)?"? +/c +"?(.*?)"?', line):
        return ["sh", "-c", shell[1]]
    words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)]
    return [word.lower().removesuffix(".exe") for word in words[:1]] + words[1:]


@cache
def _wrap_windows_starts() -> None:
    """multiprocessing starts its children there with no event that shows their variables."""
    winapi: Any = import_hidden("_winapi")
    create = winapi.CreateProcess

    def create_with_ours(*arguments: Any) -> Any:
        if type(variables := arguments[6]) is dict:
            variables.update(_variables(variables, {}))
        return create(*arguments)

    winapi.CreateProcess = create_with_ours


def _export() -> None:
    if os.name == "nt":
        _wrap_windows_starts()
    for name, value in _variables(os.environ, {}).items():
        putenv(name, value)


def _variables(given: Mapping[str, str], wanted: dict[str, Any]) -> dict[str, str]:
    paths = [path for path in fsdecode(given.get("PYTHONPATH", "")).split(os.pathsep) if path]
    # Ours come first, and replace what an earlier start has left among those variables.
    specs = _hidden | literal_eval(given.get(VARIABLE, "{}")) | _hidden | wanted
    return {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([FOLDER, *paths])),
        VARIABLE: ascii(specs),
    }
