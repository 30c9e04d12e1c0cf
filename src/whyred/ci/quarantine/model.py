"""The quarantine's entries and their states."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, Struct

Text = Annotated[str, Meta(min_length=1)]
State = Literal["quarantined", "expired", "probation", "served"]  # "served": probation is over.


class Quarantined(
    Struct, frozen=True, forbid_unknown_fields=True, rename="kebab", omit_defaults=True
):
    """An entry of the quarantine file. Its field names are the file's keys."""

    id: Text  # The id of a test, function, class or file
    reason: Text
    owner: str = ""
    platforms: tuple[str, ...] = ()  # "linux", "macos", "windows" or job patterns; empty for all
    link: str = ""
    since: date | None = None
    expires: date | None = None
    skip: bool = False
    probation_until: date | None = None
    replay: str = ""  # A replay file's JSON

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        return self.id, self.platforms

    def state(self, today: date) -> State:
        if self.probation_until:
            return "probation" if today <= self.probation_until else "served"
        return "expired" if self.expires and today > self.expires else "quarantined"


class EntryStatus(Struct, frozen=True):
    entry: Quarantined
    state: State
    is_stale: bool  # Its test seems to be gone.
    passes: int  # Passes on trunk since its last failure
    needed: int
    has_relapsed: bool = False  # It failed during its probation.
    awaits_replay: bool = False  # It has its passes, but its replay must pass too.
    note: str = ""  # The outcome of `release`
