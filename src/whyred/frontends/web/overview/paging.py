"""Sort a page's lists, and cut each to one page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, TypeVar

from whyred.frontends.web.overview import BadRequest, Document

T = TypeVar("T")
Sorts = Mapping[str, Callable[[T], Any] | None]  # The first is the order that the list has.


@dataclass
class Pager:
    """Holds a request's choices. They apply to the named list, or else to the first one cut."""

    name: str = ""
    page: int = 1
    size: int | None = None
    sort: str = ""
    sizes: Mapping[str, int] = field(default_factory=dict)  # By list, in place of its usual size
    lists: dict[str, Document] = field(default_factory=dict)  # What each cut has left out

    def cut(self, name: str, rows: Sequence[T], size: int, sorts: Sorts[T]) -> Sequence[T]:
        page, size, sort = 1, self.sizes.get(name, size), next(iter(sorts))
        if name == self.name or not (self.name or self.lists):
            page, size, sort = self.page, self.size or size, self.sort or sort
        if sort not in sorts:
            raise BadRequest(f"sort must be one of: {', '.join(sorts)}")
        self.lists[name] = {
            "total": len(rows),
            "page": page,
            "pages": ceil(len(rows) / size),
            "size": size,
            "sort": sort,
            "sorts": list(sorts),
        }
        ordered = sorted(rows, key=key) if (key := sorts[sort]) else rows
        return ordered[(page - 1) * size : page * size]
