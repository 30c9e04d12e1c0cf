"""Run two tests in Django's own parallel workers, one of them stopping while the other runs."""

from __future__ import annotations

import marshal
import os
import unittest
from contextlib import suppress
from functools import partial
from importlib import import_module
from os.path import join
from typing import Any

from .. import failures
from ..guest import Guest
from ..link import Job, scratch_path
from ..varying.turns import OverlapWorker
from .items import Item, Recorder


class DjangoOverlap:
    """The workers are forks of this process. Each leaves its test's result in a file."""

    def __init__(self, guest: Guest, job: Job) -> None:
        self.guest, self.job = guest, job
        self.tests = [test for test, _, _ in job["order"]]
        self.flags = scratch_path(job, "overlap")
        guest.audit.begin_tests()
        guest.audit.share("socket")  # We cannot see what the workers connect to.
        with guest.unwatched():
            os.mkdir(self.flags)
        with suppress(ValueError):
            import_module("multiprocessing").set_start_method("fork", force=True)
        run = unittest.TestCase.run
        unittest.TestCase.run = lambda test, result=None: self._run(run, test, result)  # type: ignore[method-assign, assignment]

    def report(self) -> None:
        results = []
        for place in range(len(self.tests)):
            with suppress(OSError), open(join(self.flags, str(place)), "rb") as file:
                results.append(marshal.load(file))
        if len(results) < len(self.tests) or not all(each["apart"] for each in results):
            return self.guest.link.send("not-run", "Django did not run the two tests side by side")
        self.guest.link.send("touches", [touch for each in results for touch in each["touches"]])
        self.guest.link.send("ended", ([r["status"] for r in results], results[-1]["failure"]))

    def _run(self, run: Any, test: Any, result: Any) -> None:
        root, told = self.job["root"], {"status": "passed", "failure": None}
        if (name := Item(test, root).nodeid) not in self.tests:
            return
        worker = OverlapWorker(self.job["conditions"]["overlap"], self.tests, root, self.flags)
        recorder = Recorder(partial(_note, told, root), lambda _: None)
        with worker.around(name), recorder.recording(test, result):
            run(test, result)
        with open(join(self.flags, str(self.tests.index(name))), "wb") as file:
            marshal.dump(told | {"apart": worker.apart, "touches": worker.touches.found}, file)


def _note(told: dict[str, Any], root: str, status: str, phase: str, error: Any) -> None:
    if told["status"] == "passed":
        failure = failures.described(error, phase, root) if error else {"phase": phase}
        told |= {"status": status, "failure": failure if status == "failed" else None}
