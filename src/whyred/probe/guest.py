"""The state of one probe process: its link, its view of the files, and its wait for a job."""

from __future__ import annotations

import gc
import os
import warnings
from _thread import get_ident
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from os import _exit, stat
from os.path import dirname, isdir
from traceback import format_exc
from typing import Any

from . import forks, sessions
from .audit import OWN_PORT, Audit
from .journal import Journal
from .link import Job, Link, receive_descriptors
from .overlay import DEEPEST, Overlay

_fork: Any = getattr(os, "fork", None)


class Guest:
    def __init__(self, link: Link, overlay: Overlay | None, journal: str, *, traced: bool) -> None:
        """An empty `journal` means that no change is undone. If `traced`, the keeper writes it."""
        self.link, self.overlay, self.journal = link, overlay, journal
        self.output = forks.identity(2)
        self.generators = forks.Generators()
        self.sessions: sessions.Sessions = {}  # Those that were open when it paused
        self.audit = Audit(link)
        self.audit.install(None if traced or not journal else Journal(journal, self._needs_journal))

    def pause(self, *, has_live_fixtures: bool = True) -> Job | None:
        """Serve as a starting point for forks. The call returns in each fork, with its job.

        It returns None at once if a fork would not behave like this process. `has_live_fixtures`
        says that a fixture may hold an outside resource, which a fork would tear down.
        """
        with self.unwatched():
            obstacle = self._obstacle(has_live_fixtures)
        if not obstacle and self.link.ask("used a server"):  # A fork cannot copy its state.
            obstacle = "a server has been used"
        self.link.send("paused", obstacle)
        if obstacle:
            return None
        if not self.audit.testing:  # What a test left as garbage must stay collectable.
            gc.freeze()  # Or each fork's first collection would copy the whole heap.
        return self.await_job()

    def has_busy_sessions(self) -> bool:
        with self.unwatched():
            return sessions.save(self.link, self._sockets()) is None

    def await_job(self) -> Job:
        while True:
            command, job = self.link.receive()
            if command == "run":
                return dict(job)
            with self.unwatched():
                if self._fork(job["reap"]):
                    return dict(job)

    def preload(self, modules: list[str]) -> None:
        for name in modules:
            with suppress(Exception):
                import_module(name)
        self.keep_bytecode()

    def keep_bytecode(self) -> None:
        if self.overlay:
            with self.unwatched(), suppress(Exception):  # A test may have left `os` patched.
                self.overlay.keep_bytecode()

    def exit_unless_it_must_clean_up(self, *, inherited: bool = False) -> None:
        """Skip the end of pytest's session, which takes time.

        It matters for a server, and for what this very process set up outside: a fork that
        `inherited` its set-up must not tear down what its parent shares with later forks.
        """
        has_set_up = self.audit.reached_outside and not inherited
        if self.link.is_ours and not (self.link.ask("used a server") or has_set_up):
            _exit(0)

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Keep the audit hook from counting this thread's actions as the test's."""
        self.audit.busy.add(get_ident())
        try:
            yield
        finally:
            self.audit.busy.discard(get_ident())

    def _obstacle(self, has_live_fixtures: bool) -> str | None:
        harmless = {"process"} if has_live_fixtures else {"process", "socket", OWN_PORT}
        if self.audit.shared - (set() if has_live_fixtures and self.audit.testing else harmless):
            return "a socket, a process or an outside file was used"
        if self.overlay and self.overlay.depth >= DEEPEST:
            return "too many layers"
        try:
            if (saved := sessions.save(self.link, self._sockets())) is None:
                return "a session with a server is in a transaction, or holds other state"
            self.sessions = saved
            return forks.obstacle({self.link.incoming, self.link.outgoing, *saved})
        except Exception as error:
            return f"the process cannot be inspected ({error})"

    def _sockets(self) -> set[int]:
        with suppress(Exception):  # A test may have left `os` patched.
            return forks.sockets() - {self.link.incoming, self.link.outgoing}
        return set()

    def _fork(self, finished: list[int]) -> bool:
        channel, output = receive_descriptors(self.link.incoming, 2)
        for pid in finished:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        seeded = self.generators.seeded_state()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            in_child = _fork() == 0
        if not in_child:
            os.close(channel)
            os.close(output)
            return False
        self.link.adopt(channel)
        try:
            os.setsid()
            self.link.send("started", os.getpid())
            self._detach_files(output)
            sessions.take_over(self.link, self.sessions)
            self.generators.resume(seeded)
            self.audit.shared.clear()
        except Exception:
            self.link.send("unfit", format_exc())
            os._exit(1)
        return True

    def _detach_files(self, output: int) -> None:
        ours = self.overlay.descriptors + self.overlay.views if self.overlay else []
        files = forks.open_files(skip={output, *ours})
        if self.overlay:
            self.overlay.branch()
        journal = self.audit.journal
        if journal:
            journal.seen.clear()
        for file in files:
            if journal and file.is_writable and not file.is_deleted:
                journal.note_open(file.path, file.flags)
            file.reopen(output if file.identity == self.output else None)
        self.output = forks.identity(output)
        os.close(output)

    def _needs_journal(self, path: str) -> bool:
        if not self.overlay:
            return True
        try:  # A file in an overlay reports the device below it, but a folder does not.
            if any(self.overlay.covers(stat(place).st_dev) for place in (dirname(path), path)):
                return False
        except OSError:
            if not isdir(dirname(path)):  # The change is bound to fail.
                return False
        self.audit.share("file")
        return True
