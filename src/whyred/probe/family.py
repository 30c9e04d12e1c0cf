"""Let whyred follow the victim's processes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def followed(guest: Any, job: dict[str, Any], victim: Any) -> Iterator[None]:
    yield
