"""Read pytest's options, and turn off those that reorder, repeat, spread or cut short an order."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import Any

import pytest

from .reruns import stop_retries
from .survey import without_paths

DEFAULT_RANDOMLY_SEED = 1


def fixed_order_flags(options: Namespace, seed: int | None) -> list[str]:
    """Return flags that make a plain pytest command run its ids once each, in the order given."""
    given = vars(options)
    flags = []
    if given.get("numprocesses") or given.get("tx"):
        flags.append("-n0")
    if given.get("maxfail"):
        flags.append("--maxfail=0")
    if any(given.get(name) for name in ("lf", "failedfirst", "stepwise")):
        flags.append("--cache-clear")
    if given.get("reruns"):
        flags.append("--reruns=0")
    if given.get("cov_source"):
        flags.append("--no-cov")
    if "randomly_seed" in given:
        if seed is None and str(given["randomly_seed"]).isdigit():
            seed = given["randomly_seed"]
        seed = DEFAULT_RANDOMLY_SEED if seed is None else seed
        flags += ["--randomly-dont-reorganize", f"--randomly-seed={seed}"]
    if given.get("random_order_enabled"):
        flags.append("--random-order-bucket=none")
    return flags


def shuffling_flags(options: Namespace, flags: list[str], shuffle: dict[str, Any]) -> list[str]:
    """Change those flags so that collection yields the order that a known seed gave."""
    given = vars(options)
    if shuffle["randomly_seed"] is not None or str(given.get("randomly_seed")).isdigit():
        flags = [flag for flag in flags if flag != "--randomly-dont-reorganize"]
    if shuffle["random_order_seed"] is not None and "random_order_seed" in given:
        bucket = shuffle["random_order_bucket"] or "module"
        seed = shuffle["random_order_seed"]
        flags = [*flags, f"--random-order-seed={seed}", f"--random-order-bucket={bucket}"]
    return flags


def disable_reordering(config: pytest.Config) -> None:
    """Turn off what flags cannot, for runs in which the probe chooses the order."""
    for name in ("lf", "failedfirst", "newfirst", "stepwise", "looponfail", "collectonly"):
        setattr(config.option, name, False)
    stop_retries(config)


def silence(config: pytest.Config) -> None:
    """Turn off reports and debuggers. Formatting a traceback can take longer than the test."""
    config.option.tbstyle = "no"
    config.option.usepdb = config.option.trace = False
    config.option.xmlpath = config.option.report_log = config.option.pastebin = None


def configuration(config: pytest.Config, arguments: list[str], flags: list[str]) -> dict[str, Any]:
    plugins = {
        distribution.project_name.removeprefix("pytest-"): distribution.version
        for _, distribution in config.pluginmanager.list_plugin_distinfo()
    }
    paths = [str(path) for path in getattr(config.option, "file_or_dir", None) or ()]
    if not config.args:  # A conftest failed, so the values of its options look like paths.
        given = getattr(getattr(config, "known_args_namespace", None), "file_or_dir", ())
        paths = [path for path in given if os.path.exists(path.partition("::")[0])]
    return {
        "root": str(config.rootpath),
        "ini": str(config.inipath or ""),
        "paths": [str(path) for path in config.args or paths],
        "options": [*without_paths(arguments, paths), *flags],
        "flags": flags,
        "is_parallel": "-n0" in flags,
        "toolchain": {
            "python": sys.version.split()[0],
            "pytest": pytest.__version__,
            "platform": sys.platform,
            "plugins": plugins,
        },
    }
