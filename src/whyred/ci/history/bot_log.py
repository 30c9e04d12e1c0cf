"""Keep JSON documents by kind and key. The types of the bot's are in `whyred.forge.ledger`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Select, delete, insert, select

from whyred.ci.grouping import chunks
from whyred.ci.history.database import Store
from whyred.ci.history.schema import ledger
from whyred.reports.contents import CommitFacts, Label, Seconds

T = TypeVar("T")
TICKET, PROMOTION = "ticket", "promotion"
AUDIT = (TICKET, PROMOTION)  # The kinds that pruning keeps


class LedgerRow(Struct, frozen=True):
    kind: Label
    key: Label
    subject: Label  # A second key, which need not be unique
    is_open: bool
    at: Seconds
    document: str


class RecordSet(Generic[T]):
    """Reads and writes the rows of one kind as values of one type."""

    def __init__(self, kind: str, shape: type[T]) -> None:
        self.kind, self.shape = kind, shape
        self._all = select(ledger.c.document).filter_by(kind=kind)

    def get(self, connection: Connection, key: object) -> T | None:
        return next(iter(self.find(connection, key=str(key))), None)

    def find(self, connection: Connection, since: float = 0, **columns: Any) -> list[T]:
        """Return the values whose columns match, oldest first."""
        query = self._all.filter_by(**columns)
        query = query.where(ledger.c.at >= since) if since else query
        return self._read(connection, query.order_by(ledger.c.at, ledger.c.key))

    def among(self, connection: Connection, keys: Iterable[object]) -> list[T]:
        return self._with(connection, ledger.c.key, keys)

    def about(self, connection: Connection, subjects: Iterable[object]) -> list[T]:
        return self._with(connection, ledger.c.subject, subjects)

    def _with(self, connection: Connection, column: Any, values: Iterable[object]) -> list[T]:
        queries = (self._all.where(column.in_(some)) for some in chunks(map(str, values)))
        return [each for query in queries for each in self._read(connection, query)]

    def holding(self, connection: Connection, fits: Callable[[Any], Any]) -> list[T]:
        """Return the values whose JSON meets the condition that `fits` makes for it."""
        return self._read(connection, self._all.where(fits(ledger.c.document)))

    def latest(self, connection: Connection, most: int) -> list[T]:
        return self._read(connection, self._all.order_by(ledger.c.at.desc()).limit(most))

    def _read(self, connection: Connection, query: Select[Any]) -> list[T]:
        return [msgspec.json.decode(text, type=self.shape) for text in connection.scalars(query)]

    def put(
        self,
        store: Store,
        key: object,
        value: T,
        at: float,
        subject: object = "",
        *,
        is_open: bool = False,
    ) -> None:
        document = msgspec.json.encode(value).decode()
        put_row(store, LedgerRow(self.kind, str(key), str(subject), is_open, at, document))


COMMITS = RecordSet("commit", CommitFacts)  # By commit


def put_row(store: Store, row: LedgerRow, *, replace: bool = True) -> None:
    """Store the row. Without `replace`, one that has the same key stays as it is."""
    key = {"kind": row.kind, "key": row.key}
    with store.writing() as connection:
        if replace:
            connection.execute(delete(ledger).filter_by(**key))
        elif connection.execute(select(ledger.c.at).filter_by(**key)).first():
            return
        connection.execute(insert(ledger), msgspec.structs.asdict(row))


def rows(connection: Connection) -> Iterator[LedgerRow]:
    query = select(*(ledger.c[name] for name in LedgerRow.__struct_fields__))
    return (
        LedgerRow(*row) for row in connection.execute(query.order_by(ledger.c.at, ledger.c.key))
    )
