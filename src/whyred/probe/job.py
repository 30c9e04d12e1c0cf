"""Carry out a job in a process that has not started its runner yet."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from typing import NoReturn

from . import copies, patches
from .guest import Guest
from .link import Job
from .state.inspector import Inspector

Run = Callable[[Guest, Job], int]  # Runs the user's runner, and returns its exit status


def run_job(guest: Guest, job: Job, run: Run) -> NoReturn:
    if job.get("copy"):
        job = copies.enter(guest, job)
    if job.get("patch"):
        with guest.unwatched():
            patches.apply(job)
    if job.get("after_itself"):
        job = _run_in_earlier_process(guest, job, run)
    _run_and_exit(guest, job, run)


def _run_in_earlier_process(guest: Guest, job: Job, run: Run) -> Job:
    request, job = job["inspection"], job | {"inspection": None}
    if inspector := request and Inspector(guest, request):
        inspector.begin(job["root"])
    with guest.unwatched():
        child = os.fork()
    if not child:
        _run_and_exit(guest, job, run)
    os.waitpid(child, 0)
    if inspector:
        inspector.end()
        inspector.intervene(request)
    return job


def _run_and_exit(guest: Guest, job: Job, run: Run) -> NoReturn:
    status = run(guest, job)
    # Run the project's exit handlers, but do not wait for threads that a test left behind.
    atexit._run_exitfuncs()
    os._exit(status)
