"""Carry out a job in a process that has not started pytest yet."""

from __future__ import annotations

import atexit
import os
import sys
from typing import NoReturn

import pytest

from .guest import Guest
from .link import Job
from .plugin import Probe
from .state.inspector import Inspector
from .varying.overlap import Controller


def run_job(guest: Guest, job: Job) -> NoReturn:
    for path, contents in job.get("patch", ()):
        with open(os.path.join(job["root"], path), "wb") as file:
            file.write(contents)
    if job.get("after_itself"):
        job = _run_in_earlier_process(guest, job)
    _run_pytest(guest, job)


def _run_in_earlier_process(guest: Guest, job: Job) -> Job:
    request, job = job["inspection"], job | {"inspection": None}
    if inspector := request and Inspector(guest, request):
        inspector.begin(job["root"])
    with guest.unwatched():
        child = os.fork()
    if not child:
        _run_pytest(guest, job)
    os.waitpid(child, 0)
    if inspector:
        inspector.end()
        inspector.intervene(request)
    return job


def _run_pytest(guest: Guest, job: Job) -> NoReturn:
    sys.argv[1:] = job["arguments"]
    plugin = (Controller if job["mode"] == "overlap" else Probe)(guest, job)
    status = pytest.main(list(job["arguments"]), plugins=[plugin])
    # Run the project's exit handlers, but do not wait for threads that a test left behind.
    atexit._run_exitfuncs()
    os._exit(status)
