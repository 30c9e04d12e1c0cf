"""The command line and the internal API."""

import importlib
import inspect
import subprocess
import sys
import typing

import click
import pytest

from whyred.frontends.cli import whyred

CALLS = {
    "diagnose": "diagnosis.diagnose",
    "replay order.json": "diagnosis.replay",
    "hunt": "diagnosis.hunt",
    "env": "diagnosis.environment",
    "profile": "performance.profile",
    "split test_x": "performance.split",
    "run": "run.run",
    "plan": "history.plan",
    "ingest junit.xml": "history.ingest",
    "history": "history.history",
    "triage": "history.triage",
    "store prune --older-than 9d": "history.prune",
    "store export out.jsonl": "history.export",
    "store import in.jsonl": "history.import_",
    "quarantine list": "quarantine.statuses",
    "quarantine add test_x --reason flaky": "quarantine.add",
    "quarantine remove test_x": "quarantine.remove",
    "quarantine suggest": "quarantine.suggest",
    "quarantine release": "quarantine.release",
    "sync": "forge.sync",
    "bot": "forge.take_turn",
    "investigate": "investigation.investigate",
    "serve": "server.open_sites",
}


class Called(Exception):
    pass


@pytest.mark.parametrize("line", CALLS)
def test_the_api_knows_every_flag_that_a_command_passes(line, monkeypatch):
    """Commands forward `**flags`, which mypy cannot check, and `**options` takes any name."""
    module_name, name = CALLS[line].split(".")
    module = importlib.import_module(f"whyred.frontends.api.{module_name}")
    signature = inspect.signature(getattr(module, name))

    def record(*arguments, **keywords):
        raise Called(signature.bind(*arguments, **keywords).kwargs)

    monkeypatch.setattr(module, name, record)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)  # `ingest` would tune our process.
    with pytest.raises(Called) as call:
        whyred(line.split(), standalone_mode=False)
    known = set(signature.parameters)
    if options := signature.parameters.get("options"):
        known |= set(typing.get_args(options.annotation)[0].__annotations__)
    assert set(call.value.args[0]) <= known


def test_every_command_is_listed_above():
    def count(command):
        if not isinstance(command, click.Group):
            return 1
        return sum(map(count, command.commands.values()))

    assert count(whyred) == len(CALLS) + 1  # `mcp` runs the other commands.


def test_help_imports_nothing_heavy():
    code = "import sys, whyred.frontends.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"msgspec", "psutil", "rich", "whyred.trials"}.isdisjoint(loaded)
