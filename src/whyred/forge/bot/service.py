"""Run the bot in a server: take a turn on each event, and on a timer for the lost ones."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.processes import end_children
from whyred.forge.bot.model import Action
from whyred.forge.bot.render import replies
from whyred.forge.bot.workflow import Turn, mirror_path, require_token, take_turn
from whyred.forge.connect import ForgeAddress, connected
from whyred.forge.model import ForgeEvent
from whyred.forge.protocol import Forge

SWEEP_EVERY, LONGEST_STOP = 900, 5  # Seconds


class _Stopped(BaseException):
    pass


class BotService:
    """Runs the bot in a thread while entered. Events that come during a turn share the next one."""

    def __init__(
        self,
        address: ForgeAddress,
        project: Path,
        db: str | None,
        log: Callable[[str], None],
        *,
        poll: float,
        is_dry: bool,
    ) -> None:
        self.address, self.project, self.db, self.log = address, project, db, log
        self.poll, self.is_dry, self.mirror = poll, is_dry, mirror_path(project, address)
        self.has_trouble = False  # Whether its last turn had an error
        self._events: set[ForgeEvent] = set()
        self._wakeup, self._stopping = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> None:
        with connected(self.address, self._pause) as forge:
            require_token(forge)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        """Stop the turn, which is safe at any point, and end any git that it is running."""
        self._stopping.set()
        with self._wakeup:
            self._wakeup.notify()
        deadline = time.monotonic() + LONGEST_STOP
        while self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.1)
            end_children(gently=True)

    def notify(self, event: ForgeEvent) -> None:
        with self._wakeup:
            self._events.add(event)
            self._wakeup.notify()

    def _run(self) -> None:
        with suppress(_Stopped):
            while True:
                with connected(self.address, self._pause, self._raise_if_stopping) as forge:
                    next_sweep = time.monotonic() + SWEEP_EVERY
                    self._turn(forge, Turn(sweeps=True, is_dry=self.is_dry))
                    while (left := next_sweep - time.monotonic()) > 0:
                        self._turn(forge, Turn(self._wait(left), is_dry=self.is_dry))

    def _wait(self, longest: float) -> set[ForgeEvent]:
        with self._wakeup:
            self._wakeup.wait_for(
                lambda: self._events or self._stopping.is_set(), min(self.poll, longest)
            )
            events, self._events = self._events, set()
        return events

    def _turn(self, forge: Forge, turn: Turn) -> None:
        self._raise_if_stopping()
        try:
            errors = take_turn(forge, self.mirror, self.project, self.db, turn, self._log_action)
            problems = [f"{error}; {error.hint}" for error in errors]
        except UsageError as error:
            problems = [f"{error}; {error.hint}"]
        except Exception:  # The next turn may go better.
            problems = ["this is our bug; please report it", *traceback.format_exc().splitlines()]
        self._raise_if_stopping()
        self.has_trouble = bool(problems)
        for line in problems:
            self.log(line)

    def _log_action(self, action: Action) -> None:
        self.log(replies.log_line(action, is_dry=self.is_dry))

    def _pause(self, seconds: float, why: str) -> None:
        self.log(f"waiting {seconds:.0f} s for the forge, after {why}")
        self._stopping.wait(seconds)
        self._raise_if_stopping()

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise _Stopped
