"""The pytest plugin of `whyred run`. It tells the supervisor what happens, and decides nothing.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os

import pytest

from .channel import Channel, show_stacks_on_request
from .running import RunningPlugin
from .session import SessionPlugin

_HERE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Workers find us through sys.path, and the tests' own children need not.
_first, _separator, _others = os.environ.get("PYTHONPATH", "").partition(os.pathsep)
if _first == _HERE and _separator:
    os.environ["PYTHONPATH"] = _others
elif _first == _HERE:
    del os.environ["PYTHONPATH"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--whyred-launch", help="set by `whyred run`")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Enable stack dumps early, since a conftest.py may hang before there is a session."""
    if folder := early_config.known_args_namespace.whyred_launch:
        show_stacks_on_request(folder)


@pytest.hookimpl(hookwrapper=True)
def pytest_sessionstart(session: pytest.Session):  # type: ignore[no-untyped-def]
    config = session.config
    folder = config.getoption("--whyred-launch")
    with open(os.path.join(folder, "instructions.json"), encoding="utf-8") as file:
        instructions = json.load(file)
    channel = Channel(folder)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(SessionPlugin(config, channel, instructions), "whyred-leader")
    if not config.pluginmanager.has_plugin("dsession"):
        config.pluginmanager.register(RunningPlugin(config, channel, instructions), "whyred-tester")
    yield
