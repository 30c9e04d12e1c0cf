"""State that a culprit changes, and the experiments that put it back."""

from msgspec import Struct

DATA_KINDS = ("rows", "sequence", "schema", "key", "transaction")  # Of the pieces of a database


class Change(Struct, frozen=True):
    """One piece of state that differs after the culprit. The probe describes it."""

    name: str
    kind: str  # Such as "item", "attribute", "list", "cache", "setting" or "file"
    owner: str = ""  # The name of what holds it, which is `root` followed by `path`
    root_kind: str = "module"  # Or "fixture", "parameter" or "process"
    root: str = ""
    path: str = ""
    origin: str = "project"  # Whose the root is: also "library" or "standard"
    key: str | None = None  # As source code, if it has a simple one
    ordinal: int = 0  # Among its owner's changes
    before: str = ""
    after: str = ""
    before_literal: str | None = None  # As source code, if the value is simple
    after_literal: str | None = None
    is_descriptor: bool = False  # Reading the old attribute would run code.
    is_weak: bool = False  # It is an entry in a weak dictionary.
    method: str = ""  # The method that empties a cache
    getter: str = ""  # Code that reads a setting
    setter: str = ""  # Code that sets it to `saved`, or SQL that drops a schema object
    file: str = ""  # The absolute path of a file
    # For a piece of a database:
    statement: str = ""  # That wrote it, without its values
    table: str = ""  # Or the sequence, as SQL spells it
    added: tuple[
        tuple[tuple[str, str], ...], ...
    ] = ()  # Rows, if it only got a few: columns and SQL
    database: str = ""  # The absolute path of SQLite's file
    whole: "Change | None" = None  # The change to that file, or to a connection's memory
    fixture: str = ""  # The wider fixture that made it, and that still lives after the culprit
    constant: tuple[str, str, bool] | None = None  # Its holder: module, name, whether a `str`
    captured_at: tuple[str, int] | None = None  # The module's own line that set it, on import

    @property
    def was_absent(self) -> bool:
        return self.before == "<absent>"


class Frame(Struct, frozen=True, array_like=True):
    path: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Write(Struct, frozen=True):
    frames: tuple[Frame, ...]  # In the user's code, outermost first
    line_before: int = 0  # What the innermost frame ran just before
    inside: str | None = None  # The library function that did it


class Definition(Struct, frozen=True):
    """Where a test or a fixture is defined."""

    path: str
    line: int
    is_unittest: bool = False
    seconds: float | None = None  # The time of a fixture's set-up


class Inspection(Struct, frozen=True):
    """Look at the state around one culprit, then put some of its changes back."""

    test: int | None = None  # The culprit's index in the order
    through: int | None = None  # The last culprit's index, to take several together
    file: str | None = None  # Or the file that it is; with neither, the earlier process
    put_back: tuple[Change, ...] = ()
    ends: tuple[str, ...] = ()  # Wider fixtures to end, besides those that made `put_back`
    watch: tuple[Change, ...] = ()  # Find the lines that write these.
    import_again: tuple[str, ...] = ()  # Modules that the culprit imported first, to compare with
    listing: bool = False  # Report all changes, not only those put back.


class Findings(Struct, frozen=True):
    changes: tuple[Change, ...]
    missing: int  # How many of those to put back had not happened
    writes: dict[str, Write]  # By the change's name
    fixtures: dict[str, Definition]
    culprit: Definition | None
    victim: Definition | None
    seconds: float  # The time of the inspection before the culprit


class Leak(Struct, frozen=True):
    """A change that fails the victim, which passed once it was undone."""

    change: Change
    culprit: str
    write: Write | None = None
    code: str = ""  # The line that wrote it
    library: str | None = None  # The library at fault, if the tests are not
    findings: Findings | None = None
    # If the change is a module's first import: what it captured then. The report shows these.
    captured: tuple["Leak", ...] = ()
