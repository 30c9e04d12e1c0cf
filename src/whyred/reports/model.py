"""What a file from an earlier run (`--from`) says."""

from typing import Literal

from msgspec import Struct

Symptom = Literal["failure", "crash", "hang", "out-of-memory"]


class Toolchain(Struct, frozen=True):
    """The versions that ran the tests. A field that the file does not state is None."""

    python: str | None = None  # "3.12.1"
    pytest: str | None = None
    platform: str | None = None  # As sys.platform spells it.
    plugins: dict[str, str] | None = None  # As in pytest's header: {"xdist": "3.9.0"}
    packages: tuple[tuple[str, str], ...] = ()  # Names and versions, as far as the file has them
    variables: tuple[tuple[str, str], ...] = ()  # Those that the file shows as set


class Shuffle(Struct, frozen=True):
    """The seeds of the plugins that shuffle a suite."""

    randomly_seed: int | None = None
    random_order_seed: str | None = None
    random_order_bucket: str | None = None
    django_seed: int | None = None


class LoggedFailure(Struct, frozen=True):
    """A failure, in as much detail as the file gave."""

    symptom: Symptom = "failure"
    phase: str | None = None  # "setup", "call" or "teardown"
    exception: str | None = None  # The bare class name, such as "AssertionError".
    message: str = ""  # Its first line, without the class name. It may be cut short.
    frames: tuple[tuple[str, int], ...] = ()  # (path as printed, line), outermost first
    statement: str = ""  # The code at the outermost frame
    raised_by: str = ""  # The code at the innermost frame
    detail: str = ""  # The lines below the message

    @property
    def is_abridged(self) -> bool:
        return not self.message or "..." in self.message


class LoggedRun(Struct, frozen=True):
    """One test's run, in the ids of a fresh collection."""

    victim: str
    before: tuple[str, ...]  # What ran before it in its process, in sequence, with repeats.
    exact: bool  # False when `before` is a guess or a superset.
    failure: LoggedFailure | None = None
    later: tuple[str, ...] = ()  # What the file shows not to have run before it
    parallel: bool = False  # Whether xdist ran it
    notes: tuple[str, ...] = ()  # For the user: dropped ids, the flag that would keep the order.
    toolchain: Toolchain = Toolchain()
