"""What the executor and the diagnosis engine need from a test runner."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, Protocol

from whyred.core.ids import Order
from whyred.trials.limits import Limits
from whyred.trials.model.data import Removal
from whyred.trials.model.suite import Configuration, Suite
from whyred.trials.model.trial import Outcome, Start, Trial

if TYPE_CHECKING:
    from whyred.trials.copies.pool import Copies

# "order": it runs chosen tests in a chosen order. "instruments": it runs our code in their process.
Capability = Literal["order", "instruments"]
Address = tuple[str, int, int]  # A case's id, its place among its function's, and their number


class Runner(Protocol):
    """`IsolatedRunner` implements most of this. A runner may ignore what its capabilities lack."""

    capabilities: frozenset[Capability]
    configuration: Configuration  # Known once `collect` has called back
    limits: Limits
    addresses: dict[str, Address]  # They find a case again if its id changes at each collection.
    hash_seed: str  # The same in all trials, so that only what we vary differs between them
    start: Start  # The cheapest way to start a trial that is still trusted
    stepped_down: str  # Why a cheaper way is not trusted

    @property
    def copies(self) -> "Copies":
        """The copies of the checkout in which trials of other code run."""

    @property
    def width(self) -> int:
        """How many trials can run at once."""

    @property
    def takes_turns(self) -> bool:
        """Whether some trials wait for others, because they share something."""

    @property
    def can_unmount(self) -> bool:
        """Whether trials see a copy of the files, and could run as safely on the real ones."""

    def collect(self, on_configured: Callable[[], None] = ...) -> Suite: ...

    def use_suite(self, suite: Suite) -> None:
        """Take the ids of this collection as the ones that trials use."""

    def start_of(self, trial: Trial) -> Start:
        """Return how the trial would start, which may be slower than it asks for."""

    def run(self, trial: Trial, stop: threading.Event) -> Outcome:
        """Carry out one trial, from any thread. Raises CancelledError or OutOfBudget."""

    def plain_arguments(self, tests: Order, files: Order) -> tuple[str, ...]:
        """Return what a user would type to run those tests and also collect those files."""

    def shell_command(self, trial: Trial) -> str | None:
        """Return a command that runs the trial without whyred, if there is one."""

    def warm_up(self, *, plain: bool) -> None:
        """Prepare for one fresh trial."""

    def unmounted(self) -> AbstractContextManager[None]:
        """Run fresh trials on the real files for a while. No trial may be running."""

    def stop_mounting(self) -> None:
        """Run all later trials on the real files. No trial may be running."""

    def distrust_forks(self, reason: str) -> bool:
        """Start later trials one step nearer to fresh. Return False if they are fresh already."""

    @property
    def is_using_a_server(self) -> bool: ...

    @property
    def sees_all_file_changes(self) -> bool: ...

    @property
    def notes(self) -> Iterable[str]:
        """What the user should know of how trials ran. They are complete after `close`."""

    def start_without(self, removals: tuple[Removal, ...]) -> None:
        """Leave that data out of all later trials' copies of servers. No trial may be running."""

    def close(self) -> None:
        """End every process, and put the user's files back."""
