"""Describe a collected suite, so that whyred can plan trials."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

from .footprint import code_of_test, names_by_helper, names_by_test
from .own_code import project_path

HEAVY_PACKAGE = 20  # Modules


def mentions(items: list[Any], root: str) -> dict[str, Any]:
    return {"tests": names_by_test(items), "helpers": names_by_helper(root)}


def packages(known: set[str]) -> dict[str, Any]:
    """`known` are the modules that the runner and its plugins had imported."""
    folders = [entry for entry in sys.path if entry.endswith("-packages")]
    return {"heavy": _heavy_packages(known), "imports_from": folders}


def definitions(items: list[Any], root: str) -> dict[str, Any]:
    """Locate each test's code, which the id of an inherited or generated test does not show."""
    found = {}
    for item in items:
        code = code_of_test(item)
        if code and (path := project_path(code.co_filename, root)):
            place = {"path": path, "line": code.co_firstlineno}
            found[item.nodeid.partition("[")[0]] = place | {"is_unittest": is_unittest(item)}
    return found


def is_unittest(item: object) -> bool:
    is_pytests = any(base.__name__ == "TestCaseFunction" for base in type(item).__mro__)
    return is_pytests or "_testcase" in vars(item)


def without_paths(arguments: list[str], paths: list[str]) -> list[str]:
    kept = list(reversed(arguments))
    for path in paths:
        if path in kept:
            kept.remove(path)
    return kept[::-1]


def _heavy_packages(known: set[str]) -> list[str]:
    """Return the large installed packages that the project imported and plugins had not."""
    sizes = Counter(name.partition(".")[0] for name in list(sys.modules))
    return [
        name
        for name, size in sizes.items()
        if size >= HEAVY_PACKAGE
        and name not in known
        and "-packages" in str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
    ]
