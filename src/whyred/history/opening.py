"""A project's store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyred.history import inbox
from whyred.history.database import Store
from whyred.history.writing import add_diagnosis


@contextmanager
def opened(address: str | None, project: Path, *, create: bool = False) -> Iterator[Store]:
    has_news = not address and bool(inbox.waiting(project))
    with Store(address, project, create=create or has_news) as store:
        for kept in inbox.take(project) if has_news else ():
            add_diagnosis(store, kept)
        yield store
