"""Merge a caller's options with the project's settings. An option overrides its setting."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from msgspec.structs import replace

from whyred.core.settings import (
    Settings,
    find_project,
    parse_duration,
    parse_size,
    read_settings,
    usable_cores,
)
from whyred.trials.interpreter import find_python
from whyred.trials.model.suite import RunnerName, Setup


class TrialOptions(TypedDict, total=False):
    """How to run the user's tests. None means the same as leaving an option out."""

    python: str | None
    runner: RunnerName | None  # Only `diagnose` and `hunt` take it.
    budget: str | None
    jobs: int | None
    memory_limit: str | None
    scheduler: str | None
    reset: str | None
    copy_servers: tuple[str, ...]
    build: str | None
    no_fork: bool
    no_mount: bool
    pytest_args: tuple[str, ...]
    outputs: Iterable[Path | None]  # Files that the caller writes, which do not count as edits


def project_settings(db: str | None = None) -> tuple[Path, Settings]:
    settings = read_settings(project := find_project())
    return project, replace(settings, db=db or settings.db)


def setup_for_any_runner(options: TrialOptions, command: str | None = None) -> Setup:
    setup, runner = (
        make_setup(options, command),
        options.get("runner") or project_settings()[1].runner,
    )
    return replace(setup, runner=runner, is_runner_named=True) if runner and not command else setup


def make_setup(options: TrialOptions, command: str | None = None) -> Setup:
    """With a `command`, the project needs no Python of its own."""
    project, settings = project_settings()
    python = sys.executable if command else options.get("python") or settings.python
    budget, memory, reset = options.get("budget"), options.get("memory_limit"), options.get("reset")
    memory = settings.memory_limit if memory is None else memory
    return Setup(
        project=project,
        python=find_python(python, project),
        command=command,
        arguments=options.get("pytest_args") or settings.pytest_args,
        budget=parse_duration(settings.budget if budget is None else budget),
        jobs=options.get("jobs") or settings.jobs or usable_cores(),
        is_jobs_named=bool(options.get("jobs") or settings.jobs),
        memory_limit=None if memory is None else parse_size(memory),
        overlay_limit=parse_size(settings.overlay_limit) if settings.overlay_limit else None,
        reset=settings.reset if reset is None else reset,
        copy_servers=(*settings.copy_servers, *(options.get("copy_servers") or ())),
        copy_limit=parse_size(settings.copy_limit),
        build=options.get("build") or settings.build,
        scheduler=options.get("scheduler"),
        fork=settings.fork and not options.get("no_fork"),
        mount=settings.mount and not options.get("no_mount"),
        outputs=tuple(os.path.abspath(each) for each in options.get("outputs", ()) if each),
    )
