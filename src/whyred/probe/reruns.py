"""Keep flaky, pytest-retry and pytest-rerunfailures from running a test more than once."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from typing import Any

import pytest

# A plugin is known by its module, since `-p` can register it under either name.
MODULES = ("flaky.flaky_pytest_plugin", "pytest_retry.retry_plugin", "pytest_rerunfailures")
LOADED = pytest.StashKey[dict[str, Any]]()
NAMES_OF_RETRY = {  # Names that a conftest can use only with pytest-retry loaded
    *("pytest_retry", "attempts_key", "duration_key", "outcome_key"),
    *("pytest_set_filtered_exceptions", "pytest_set_excluded_exceptions"),
}
STRICT_OPTIONS = ("--strict", "--strict-markers", "--strict-config")
STRICT_SETTINGS = ("strict_markers", "strict_config")  # From pytest 9 on
WARNINGS = ("PytestUnknownMarkWarning", "PytestConfigWarning")


def stop_retries(config: pytest.Config) -> None:
    """Disable the plugins' retries from inside, since no flag stops those of a marked test."""
    for plugin in _plugins(config).values():
        if hasattr(plugin, "should_handle_retry"):
            # pytest-retry stays loaded, because a conftest may read what it stores on each test.
            plugin.should_handle_retry = lambda call: False
        else:  # pytest-rerunfailures would also start a thread, which forbids forks.
            config.pluginmanager.unregister(plugin)
            config.addinivalue_line("markers", "flaky: rerun on failure")


def would_retry(session: pytest.Session) -> bool:
    """Check if a plugin would retry one of the tests, if it failed and nothing stopped that."""
    config, given = session.config, vars(session.config.option)
    if not _plugins(config):
        return False
    is_default = given.get("reruns") is None and _setting(config, "reruns") not in (None, "", "0")
    is_forced = given.get("force_flaky") or given.get("force_reruns")
    return bool(is_default or is_forced or any(map(_is_marked, session.items)))


def without_plugins(config: pytest.Config, arguments: list[str]) -> list[str]:
    """Change a plain command's arguments so that it does not load these plugins.

    pytest then knows neither their options, nor their settings, nor their marker. The arguments
    are left as they are if the project needs a plugin in a way that no argument can change.
    """
    plugins = _plugins(config)
    declared = _Declarations(plugins.values())
    variable = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    if _is_needed(config) or declared.without_options(variable) != variable:
        return arguments
    flags = [word for name in plugins for word in ("-p", f"no:{name}")]
    addopts = config.getini("addopts")
    if (kept := declared.without_options(addopts)) != addopts:
        flags += ["-o", f"addopts={shlex.join(kept)}"]
    for name in STRICT_SETTINGS:
        if _setting(config, "strict") or _setting(config, name):
            flags += ["-o", f"{name}=false"]
    filters = [*config.getini("filterwarnings"), *(config.option.pythonwarnings or ())]
    if any(each.startswith("error") for each in filters):
        flags += [f"-Wignore::pytest.{name}" for name in WARNINGS]
    return [*declared.without_options(arguments), *flags]


class _Declarations:
    """Stands in for pytest's parser, to learn the options of the installed versions."""

    def __init__(self, plugins: Iterable[Any]) -> None:
        self.takes_value = dict.fromkeys(STRICT_OPTIONS, False)
        for plugin in plugins:
            plugin.pytest_addoption(self)

    def getgroup(self, *_: Any, **__: Any) -> _Declarations:
        return self

    def addini(self, *_: Any, **__: Any) -> None:
        pass

    def addoption(self, *names: str, action: str = "store", **_: Any) -> None:
        self.takes_value |= dict.fromkeys(names, action in ("store", "append"))

    _addoption = addoption

    def without_options(self, arguments: list[str]) -> list[str]:
        kept, rest = [], iter(arguments)
        for argument in rest:
            if argument.partition("=")[0] not in self.takes_value:
                kept.append(argument)
            elif self.takes_value.get(argument):
                next(rest, None)
        return kept


def _plugins(config: pytest.Config) -> dict[str, Any]:
    """Return the retry plugins that pytest loaded, by name, even if they were stopped since."""
    named = config.pluginmanager.list_name_plugin()
    found = {name: plugin for name, plugin in named if getattr(plugin, "__name__", "") in MODULES}
    return config.stash.setdefault(LOADED, found)


def _is_marked(item: pytest.Item) -> bool:
    """Check if the test has flaky's decorator or the marker. pytest-retry may mark all tests."""
    holders = (getattr(item, name, None) for name in ("function", "cls"))
    is_decorated = any(getattr(holder, "_flaky_max_runs", None) for holder in holders)
    return is_decorated or item.get_closest_marker("flaky") is not None


def _is_needed(config: pytest.Config) -> bool:
    required = " ".join(config.getini("required_plugins"))
    conftests = getattr(config.pluginmanager, "_conftest_plugins", ())
    return any(name in required for name in ("flaky", "retry", "rerunfailures")) or any(
        NAMES_OF_RETRY & vars(conftest).keys() for conftest in conftests
    )


def _setting(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except ValueError:  # It belongs to another plugin, or to a later pytest.
        return None
