"""What the bot has seen and done. Of tickets and promotions, that is its audit record."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Select, delete, insert, select

from whyred.ci.history.database import Store
from whyred.ci.history.schema import ledger
from whyred.forge.bot.model import Promotion, Ticket
from whyred.forge.model import Check, Pull, Snapshot
from whyred.reports.contents import Label, Seconds

T = TypeVar("T")


class Row(Struct, frozen=True):
    kind: Label
    key: Label
    subject: Label  # What else it is looked up by
    is_open: bool
    at: Seconds
    document: str


class Book(Generic[T]):
    """The rows of one kind."""

    def __init__(self, kind: str, shape: type[T]) -> None:
        self.kind, self.shape = kind, shape
        self._all = select(ledger.c.document).filter_by(kind=kind)

    def get(self, connection: Connection, key: object) -> T | None:
        return next(iter(self.find(connection, key=str(key))), None)

    def find(self, connection: Connection, since: float = 0, **fits: Any) -> list[T]:
        """Oldest first."""
        query = self._all.filter_by(**fits)
        query = query.where(ledger.c.at >= since) if since else query
        return self._read(connection, query.order_by(ledger.c.at, ledger.c.key))

    def among(self, connection: Connection, keys: Iterable[object]) -> list[T]:
        return self._read(connection, self._all.where(ledger.c.key.in_(list(map(str, keys)))))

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
        put_row(store, Row(self.kind, str(key), str(subject), is_open, at, document))


TICKETS = Book("ticket", Ticket)  # By comment, about a pull request
PROMOTIONS = Book("promotion", Promotion)  # By commit
PULLS = Book("pull", Pull)  # By number, about its head
SNAPSHOTS = Book("snapshot", Snapshot)  # By commit
JOBS = Book("jobs", list[Check])  # Of a finished build, by its id and the time of its last change
BOOKS: dict[str, Book[Any]] = {b.kind: b for b in (TICKETS, PROMOTIONS, PULLS, SNAPSHOTS, JOBS)}
AUDIT = (TICKETS.kind, PROMOTIONS.kind)


def put_row(store: Store, row: Row, *, replace: bool = True) -> bool:
    """Whether it was written."""
    key = {"kind": row.kind, "key": row.key}
    with store.writing() as connection:
        if replace:
            connection.execute(delete(ledger).filter_by(**key))
        elif connection.execute(select(ledger.c.at).filter_by(**key)).first():
            return False
        connection.execute(insert(ledger), msgspec.structs.asdict(row))
    return True


def rows(connection: Connection) -> Iterator[Row]:
    query = select(*(ledger.c[name] for name in Row.__struct_fields__))
    return (Row(*row) for row in connection.execute(query.order_by(ledger.c.at, ledger.c.key)))
