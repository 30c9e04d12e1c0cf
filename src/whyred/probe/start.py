"""Start the probe: fork from the keeper, isolate the files, import the runner, and run a job."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import import_hidden, syscalls
from .guest import Guest
from .journal import Journal
from .keeper import keep
from .link import Job, Link
from .listener import SeccompListener
from .overlay import Overlay


def main() -> NoReturn:
    link = Link.from_standard_streams()
    _, spec = link.receive()
    filtered = hasattr(os, "fork") and _fork_from_keeper(link, spec)
    link.send("started", os.getpid())
    try:
        overlay = Overlay(spec["overlay"]) if spec["overlay"] else None
    except OSError as error:
        _refuse(link, "no-mount", str(error))
    link.send("ready", filtered)

    if spec["runs_a_command"]:
        from .command import run_command

        guest = _make_guest(link, overlay, spec, filtered)
        run_command(guest, guest.await_job())
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.getcwd())  # As `python -m` does
    collecting = gc.isenabled()
    gc.disable()  # Importing pytest makes no garbage, and goes faster.
    run = _load_pytest(link) if spec["runner"] == "pytest" else _load_unittest()
    from .job import run_job

    guest = _make_guest(link, overlay, spec, filtered)
    for name in [name for name in sys.modules if name.startswith(str(__package__))]:
        del sys.modules[name]
    gc.freeze()  # Or the first collections would each go through all of that.
    if collecting:
        gc.enable()
    guest.preload(spec["preload"])
    job = guest.pause() if spec["forks"] else guest.await_job()
    if job is None:
        os._exit(0)
    run_job(guest, job, run)


def _load_pytest(link: Link) -> Callable[[Guest, Job], int]:
    try:
        import pytest
    except Exception as error:
        _refuse(link, "no-pytest", f"{type(error).__name__}: {error}")
    if getattr(pytest, "version_tuple", (0,)) < (7, 4):
        _refuse(link, "no-pytest", f"pytest {pytest.__version__} is older than 7.4")
    from . import under_pytest

    under_pytest.begin()
    return under_pytest.run


def _load_unittest() -> Callable[[Guest, Job], int]:
    from .unit.run import UnitProbe

    return lambda guest, job: UnitProbe(guest, job).run()


def _make_guest(link: Link, overlay: Overlay | None, spec: dict[str, Any], filtered: bool) -> Guest:
    guest = Guest(link, overlay, spec["journal"], traced=filtered)
    if not filtered:
        from .connections import ConnectionGuard

        ConnectionGuard(spec["contact"], guest.unwatched).install()
    return guest


def _fork_from_keeper(link: Link, spec: dict[str, Any]) -> bool:
    """Continue in a child, and return whether a seccomp filter shows its calls to the keeper."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tracing = spec["trace"] and syscalls.is_supported()
    files = bool(spec["journal"])
    keeper_end, child_end = import_hidden("_socket").socketpair() if tracing else (None, None)
    if child := os.fork():
        listener = None
        if keeper_end and child_end:
            child_end.close()
            journal = Journal(spec["journal"], sees_all=True) if files else None
            listener = SeccompListener.accept(child, keeper_end, journal, spec)
        keep(child, link, spec, listener)
    os.setsid()
    os.close(spec["lifeline"])
    if spec["lock"] is not None:
        os.close(spec["lock"])
    link.owner = os.getpid()
    if not keeper_end:
        return False
    keeper_end.close()
    return syscalls.install(child_end, files=files)


def _refuse(link: Link, kind: str, reason: str) -> NoReturn:
    link.send(kind, reason)
    os._exit(1)
