"""Look into a store that a command has written."""

from sqlalchemy import func, select

from whyred.ci.history import schema
from whyred.ci.history.database import Store


def query(db, statement):
    with Store(db, None) as store, store.reading() as connection:
        return connection.execute(statement).all()


def rows(db, table="results"):
    return query(db, select(func.count()).select_from(schema.metadata.tables[table]))[0][0]
