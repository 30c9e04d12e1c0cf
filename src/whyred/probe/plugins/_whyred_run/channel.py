"""Talk to the supervisor through this process's files: its events, stacks and answers."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import time
from functools import partial
from typing import Any, NoReturn

# Bound at load, and wrapped: freezegun replaces the functions that it finds in any module.
now, sleep = partial(time.monotonic), partial(time.sleep)
_open, _read, _write, _close = os.open, os.read, os.write, os.close
_getpid, _exit = os.getpid, os._exit
_encode, _decode = json.JSONEncoder(default=str, skipkeys=True).encode, json.JSONDecoder().decode
_BINARY = getattr(os, "O_BINARY", 0)
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | _BINARY


def show_stacks_on_request(folder: str) -> int:
    """Dump stacks to a file on the supervisor's signal, and return that file's descriptor."""
    file = _open(os.path.join(folder, f"{_getpid()}.stacks"), _APPEND)
    if hasattr(faulthandler, "register"):
        faulthandler.register(signal.SIGURG, file)
    return file


def _contents(path: str) -> bytes:
    try:
        file = _open(path, os.O_RDONLY | _BINARY)
    except FileNotFoundError:
        return b""
    try:
        return b"".join(iter(partial(_read, file, 1 << 20), b""))
    finally:
        _close(file)


class Channel:
    def __init__(self, folder: str) -> None:
        self.folder, self.pid = folder, _getpid()
        self.path = os.path.join(folder, f"{self.pid}-{os.urandom(4).hex()}")  # Ids get reused.
        self.events = _open(f"{self.path}.events", _APPEND)
        self.questions = 0
        self._keep_stacks(show_stacks_on_request(folder))

    def send(self, kind: str, **values: Any) -> None:
        if _getpid() == self.pid:  # A test's own fork must not report.
            data = (_encode({"type": kind, **values}) + "\n").encode()
            while data:
                data = data[_write(self.events, data) :]

    def claim(self, name: str) -> bool:
        """Return whether this process is the first to claim the name."""
        try:
            _close(_open(os.path.join(self.folder, name), _APPEND | os.O_EXCL))
        except FileExistsError:
            return False
        return True

    def ask(self, kind: str, **values: Any) -> Any:
        self.questions += 1
        self.send(kind, question=self.questions, **values)
        while not (data := _contents(f"{self.path}.answer{self.questions}")).endswith(b"\n"):
            sleep(0.003)  # If the supervisor dies, so do we.
        return _decode(data.decode())

    def _keep_stacks(self, file: int) -> None:
        def exit_with_stack(status: int) -> NoReturn:
            if _getpid() == self.pid:
                faulthandler.dump_traceback(file, all_threads=False)
            _exit(status)

        faulthandler.enable(file)
        os._exit = exit_with_stack
