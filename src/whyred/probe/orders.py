"""Run an order and report on its last test, whichever runner has collected the tests."""

from __future__ import annotations

import os
from contextlib import nullcontext
from os import F_OK, access
from time import monotonic
from traceback import format_exc
from typing import Any, Protocol

from . import family, heap, interruptions
from .guest import Guest
from .instruments import Instruments
from .link import Job
from .state.inspector import Inspector

# An id, and its place among the cases of its function, for ids that change at each collection
Address = tuple[str, int, int]


class Items(Protocol):
    """The collected tests. Each item has a `nodeid`."""

    def find(self, addresses: list[Address]) -> list[Any | None]: ...

    def as_chosen(self, order: list[Any]) -> list[Any] | str:
        """Return the items that the runner itself would run or, if they differ, the reason."""

    def register(self, plugin: object) -> None:
        """Have the runner call this object's hooks."""

    def prepare(self, item: Any) -> list[str]:
        """Set up what it shares with the session. Return all the tests that share that."""

    def keep_prepared(self) -> None:
        """Never tear that down. It belongs to the parent, and its databases are only copies."""

    def tear_down_for(self, item: Any | None) -> None:
        """End the wider fixtures that the next test does not share."""

    def has_live_fixtures(self) -> bool: ...

    def run(self, item: Any, following: Any | None) -> None:
        """Keep the fixtures that the following item shares. That may be the same one."""

    def should_stop(self) -> bool: ...


class OrderRunner:
    """Runs a job in mode "list" (then serve forks), "prepare", "ordered" or "plain".

    In that last mode it only observes the order that the runner has chosen.
    """

    def __init__(self, guest: Guest, job: Job) -> None:
        self.guest, self.link, self.job = guest, guest.link, job
        self.root = ""
        self.instruments = Instruments(guest, job)
        self.inspector: Inspector | None = None
        self.inherited = False  # Whether this is a fork of a process that had collected
        self.is_victim = False  # Whether the test that is running is the victim
        self.stop_file = ""  # whyred makes it to end the trial between two tests.
        self.statuses: list[str] = []
        self.failure: dict[str, Any] | None = None

    def listing(self) -> dict[str, Any]:
        """Return the fields of a `whyred.trials.model.suite.Suite`."""
        raise NotImplementedError

    def carry_out(self, items: Items) -> None:
        """Do the job. It returns only if the runner must go on to the end of its session."""
        try:
            self._do_job(items)
        except KeyboardInterrupt:
            self.link.send("phase", "teardown")
            items.tear_down_for(None)
        except Exception:
            self.link.send("bug", format_exc())
        self.guest.exit_unless_it_must_clean_up(inherited=self.inherited)

    def begin_call(self) -> None:
        self.link.send("phase", "call")
        job = self.instruments.job
        # Its set-up may have freed older blocks, which would be used first and in the same order.
        if self.is_victim and not (job["record"] or job["footprint"]):
            heap.shuffle()

    def check_room(self, failure: dict[str, Any] | None) -> None:
        if self.guest.overlay and self.guest.overlay.ran_out_of_room(failure):
            self.link.send("overlay full")

    @property
    def inspected_file(self) -> str:
        return (self.job.get("inspection") or {}).get("file") or ""

    def begin_import(self, root: str) -> None:
        if not self.inspector:
            self.inspector = Inspector(self.guest, self.job["inspection"])
            self.inspector.begin(root)

    def end_import(self) -> None:
        if self.inspector and self.inspector.graph and self.inspected_file:
            self.inspector.end()
            self.inspector.intervene(self.job["inspection"])

    def _do_job(self, items: Items) -> None:
        job: Job | None = self.job
        self.guest.keep_bytecode()
        if self.job["mode"] == "list":
            self.link.send("collected", self.listing())
            if self.job["preload"]:
                self.guest.preload(self.job["preload"])
            job = self.guest.pause() if self.job["pause"] else None
            self.inherited = job is not None
        while job and job["order"]:
            job = (self._prepare if job["mode"] == "prepare" else self._run_order)(job, items)

    def _prepare(self, job: Job, items: Items) -> Job | None:
        """Set up the session's fixtures, such as a migrated database, once for all forks."""
        self.inherited = False
        self.guest.audit.begin_tests()
        found = self._find(job, items)
        self.link.send("prepared", sharing := items.prepare(found[0]) if found else [])
        self.guest.keep_bytecode()
        if forked := self.guest.pause() if sharing else None:
            self.inherited = True
            items.keep_prepared()
        else:
            items.tear_down_for(None)
        return forked

    def _run_order(self, job: Job, items: Items) -> Job | None:
        """Run the job's tests. If this process pauses, each fork of it returns its own next job."""
        if not (order := self._find(job, items)):
            return None
        if isinstance(chosen := items.as_chosen(order) if job["mode"] == "plain" else order, str):
            self.link.send("not-run", chosen)
            return None
        *earlier, victim = order = chosen
        if job is not self.instruments.job:
            self.instruments = Instruments(self.guest, job)
        for instrument in self.instruments.all:  # Some have hooks of their own.
            items.register(instrument)
        self.statuses = []
        self.stop_file = f"{job['scratch']}{os.sep}stop-{self.link.owner}"
        if job["repeat_interrupted"]:
            interruptions.repeat_calls()
        heap.shuffle()
        self.guest.audit.begin_tests()
        items.tear_down_for(order[0])
        request = job["inspection"]
        for index, item in enumerate(earlier):
            following = order[index + 1]
            if request and request["test"] == index:
                self.inspector = Inspector(self.guest, request)
                items.register(self.inspector)
                self.inspector.begin(self.root, item, victim)
            if self.inspector and request and self.inspector.graph:
                self._run_test(items, item, following)
                if request["through"] in (None, index):
                    self.inspector.end()
                continue
            self._intervene(request)
            pausing = job["pause"] and index == len(earlier) - 1
            self._run_test(items, item, item if pausing else following)
        if job["pause"]:
            if self.guest.has_busy_sessions():  # A class may hold a transaction open.
                items.tear_down_for(victim)
            self.guest.keep_bytecode()
            if forked := self.guest.pause(has_live_fixtures=items.has_live_fixtures()):
                self.inherited = True
                return forked
            items.tear_down_for(victim)
        self._intervene(request)
        with family.followed(self.guest, job, items.register) if job["family"] else nullcontext():
            self._run_test(items, victim, None)
        self.link.send("test", None)
        self.guest.keep_bytecode()
        self.link.send("ended", (self.statuses, self.failure))
        return None

    def _find(self, job: Job, items: Items) -> list[Any]:
        """Return the order's items, or none if it cannot run. Another version may lack some."""
        found = items.find(job["order"])
        absent = [place for place, item in enumerate(found) if item is None]
        if absent and not (job["is_other_version"] and found[-1]):
            missing = absent[-1] if job["is_other_version"] else absent[0]
            self.link.send("not-run", f"{job['order'][missing][0]} was not collected")
            return []
        if absent:
            self.link.send("absent", absent)
        return [item for item in found if item]

    def _intervene(self, request: dict[str, Any] | None) -> None:
        if self.inspector and request:
            self.inspector.intervene(request)

    def _run_test(self, items: Items, item: Any, following: Any | None) -> None:
        if access(self.stop_file, F_OK):
            raise KeyboardInterrupt
        self.link.send("test", len(self.statuses))
        self.statuses.append("passed")
        self.failure, self.is_victim = None, following is None
        with self.instruments.around(item.nodeid, is_victim=self.is_victim):
            began = monotonic()
            try:
                items.run(item, following)
            except Exception as error:  # `pytest.exit`, or the runner broke on what a test patched.
                self.link.send("aborted", f"{type(error).__name__}: {error}")
                raise KeyboardInterrupt from None
        if self.instruments.job["reports_all"]:
            self.link.send("results", [(self.statuses[-1], monotonic() - began, self.failure)])
        if self.job["mode"] == "plain" and following and items.should_stop():
            self.link.send("not-run", "pytest stopped early")
            raise KeyboardInterrupt
        self.guest.audit.check_native_clients()
