"""Remember how far `sync` and the bot have read. Losing a mark only makes them read again."""

from sqlalchemy import delete, insert, select

from whyred.ci.history.database import Store
from whyred.ci.history.schema import marks

REWRITTEN = "rewritten"  # When stored runs were last renamed or deleted, which a server must notice


def get(store: Store, key: str) -> float | None:
    with store.reading() as connection:
        found: float | None = connection.scalar(select(marks.c.at).filter_by(key=key))
    return found


def put(store: Store, key: str, at: float) -> None:
    with store.writing() as connection:
        connection.execute(delete(marks).filter_by(key=key))
        connection.execute(insert(marks), {"key": key, "at": at})
