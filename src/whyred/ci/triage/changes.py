"""What git and the history say of a change, besides its results."""

from msgspec import Struct


class Edit(Struct, frozen=True):
    """Of one file. A file that moved is removed in one place and added in another."""

    path: str
    removed: str = ""  # The lines
    added: str = ""
    is_deleted: bool = False


class Push(Struct, frozen=True):
    """An earlier commit on trunk that has results."""

    paths: frozenset[str]  # That changed since the push before it
    at: float  # When its first job reported
    jobs: dict[str, float]  # When each first reported


class Roster(Struct, frozen=True):
    """Which jobs have run lately."""

    pushes: tuple[Push, ...] = ()  # Newest first
    other_changes: tuple[frozenset[str], ...] = ()  # The jobs of each
    with_tests: frozenset[str] = frozenset()


class Lost(Struct, frozen=True):
    """Tests that a job reported on an earlier commit, and does not report now."""

    job: str
    commit: str
    tests: tuple[str, ...]
    edits: tuple[Edit, ...] | None  # Since that commit; None if git lacks it


class Change(Struct, frozen=True):
    edits: tuple[Edit, ...] | None = None  # Since the base; None if they are not known
    roster: Roster = Roster()
    lost: tuple[Lost, ...] = ()
    broken: dict[str, str] = {}  # By test, the exception with which a diagnosis always saw it fail
    may_set_rules: bool = False  # Whether the settings and the quarantine could be its own
