"""Turn off the options of unittest and Django that would reorder, spread or cut short an order."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any

from ..imports import after_import
from ..link import Job, Link
from ..survey import without_paths

# Each with the pattern of its value, if it can take one
OF_ORDER = {"--parallel": r"\d+|auto", "--shuffle": r"-?\d+", "--reverse": "", "-r": ""}
OF_ORDER |= {"--failfast": "", "-f": "", "--pdb": ""}
OF_DISCOVERY = dict.fromkeys(("-s", "-t", "-p", "--start-directory", "--pattern"), ".*")
OF_DISCOVERY |= {"--top-level-directory": ".*", "discover": ""}
WITH_VALUES = dict.fromkeys(("-k", "--durations"), ".*")


def of_unittest(arguments: list[str]) -> list[str]:
    """Return the options that may go with the names of tests."""
    words = without(arguments, OF_ORDER | OF_DISCOVERY)
    return without_paths(words, [w for w in without(words, WITH_VALUES) if not w.startswith("-")])


def of_django(arguments: list[str], labels: list[str]) -> list[str]:
    return without(without_paths(arguments, labels), OF_ORDER)


def without(words: list[str], options: dict[str, str]) -> list[str]:
    kept, value = [], ""
    for word in words:
        name, has_value, _ = word.partition("=")
        if value and re.fullmatch(value, word):
            value = ""
        elif name in options:
            value = "" if has_value else options[name]
        else:
            kept.append(word)
            value = ""
    return kept


def control_django(job: Job, link: Link, on_start: Callable[[list[str], bool], None]) -> None:
    """`on_start` gets the labels, and whether the user's options ask for several workers."""

    def in_command(module: Any) -> None:
        handle = module.Command.handle

        def handle_in_order(command: Any, *labels: str, **options: Any) -> Any:
            on_start(list(labels), options.get("parallel") not in (None, 0, 1))
            options |= {"failfast": False, "pdb": False, "parallel": 1 + (job["mode"] == "overlap")}
            seed = job["shuffle"]["django_seed"] if job["mode"] == "list" else None
            if seed is not None or options.get("shuffle") is None:  # None asks for a new seed.
                options["shuffle"] = False if seed is None else seed
            return handle(command, *labels, **options)

        module.Command.handle = handle_in_order

    def answer(question: str) -> str:
        """Django asks before it drops a test database that exists. Ours is only a copy."""
        if link.ask("used a server"):
            sys.exit("The test database exists already. To replace it, pass --noinput after --.")
        return "yes"

    def in_creation(module: Any) -> None:
        module.input = answer

    after_import(
        {
            "django.core.management.commands.test": in_command,
            "django.db.backends.base.creation": in_creation,
            "django.db.backends.sqlite3.creation": in_creation,
        }
    )
