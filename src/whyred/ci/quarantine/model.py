"""Tests that run, but cannot fail a job."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, Struct

Text = Annotated[str, Meta(min_length=1)]
State = Literal["quarantined", "expired", "probation", "served"]


class Quarantined(
    Struct, frozen=True, forbid_unknown_fields=True, rename="kebab", omit_defaults=True
):
    """The quarantine file stores these, so names are promises."""

    id: Text  # Of a test, or of its function, class or file
    reason: Text
    owner: str = ""
    platforms: tuple[str, ...] = ()  # "linux", "macos", "windows", or patterns of jobs; none is all
    link: str = ""
    since: date | None = None
    expires: date | None = None
    skip: bool = False
    probation_until: date | None = None
    replay: str = ""  # A replay file's JSON

    def state(self, today: date) -> State:
        if self.probation_until:
            return "probation" if today <= self.probation_until else "served"
        return "expired" if self.expires and today > self.expires else "quarantined"


class EntryStatus(Struct, frozen=True):
    entry: Quarantined
    state: State
    is_stale: bool  # Its test seems to be gone.
    passes: int  # In place, on trunk, since it last failed
    needed: int
    has_relapsed: bool = False  # On probation
    note: str = ""  # What `release` made of it
