"""Render the quarantine's entries and their statuses."""

from collections.abc import Sequence
from typing import Any

import msgspec

from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.core.text import Row, count, plain, table

EMPTY = "No test is quarantined. `whyred quarantine suggest` looks for candidates."


def statuses_as_text(statuses: Sequence[EntryStatus]) -> str:
    blocks = [_block(each.entry, ("State", [_state(each)])) for each in statuses]
    return "\n\n".join(blocks) or EMPTY


def statuses_as_document(statuses: Sequence[EntryStatus]) -> dict[str, Any]:
    tests = [
        entry_document(each.entry)
        | {"state": each.state, "stale": each.is_stale, "relapsed": each.has_relapsed}
        | {"passes": each.passes, "needed": each.needed, "awaits_replay": each.awaits_replay}
        | {"note": each.note or None}
        for each in statuses
    ]
    return {"format": 1, "tests": tests}


def suggestions_as_text(entries: Sequence[Quarantined], more: int, *, applied: bool) -> str:
    if not entries:
        return "Nothing to suggest: trunk has no flaky test that is neither quarantined nor broken."
    added = f"Added {count(len(entries), 'test')}; commit the file."
    step = added if applied else "--apply adds them."
    left = f" The limit leaves out {more:,} more." if more else ""
    return "\n\n".join([*map(_block, entries), step + left])


def entries_as_document(entries: Sequence[Quarantined], **more: Any) -> dict[str, Any]:
    return {"format": 1, "tests": list(map(entry_document, entries)), **more}


def entry_document(entry: Quarantined) -> dict[str, Any]:
    values: dict[str, Any] = msgspec.to_builtins(msgspec.structs.asdict(entry))
    return {"test": values.pop("id"), **values, "replay": bool(entry.replay)}


def _block(entry: Quarantined, *more: Row) -> str:
    told = {
        "Reason": entry.reason,
        "Owner": entry.owner,
        "Only on": ", ".join(entry.platforms),
        "Link": entry.link,
    }
    rows = [(label, [value]) for label, value in told.items() if value]
    return f"{plain(entry.id)}\n{table([*rows, *more])}"


def _state(each: EntryStatus) -> str:
    entry = each.entry
    if each.is_stale:
        return "stale: its test seems to be gone, so remove it"
    if each.has_relapsed:
        return "failed on probation; if it is flaky again, `whyred quarantine suggest` puts it back"
    if each.state == "served":
        return "has completed its probation, and can be removed"
    if each.state == "probation":
        return f"{'released, ' if each.note else ''}on probation until {entry.probation_until}"
    progress = f"{min(each.passes, each.needed):,} of {each.needed:,} passes toward its release"
    progress += (
        ", which `whyred quarantine release` grants if its replay passes" * each.awaits_replay
    )
    progress = each.note or ("skipped, so no passes are counted" if entry.skip else progress)
    if each.state == "expired":
        return f"expired on {entry.expires}, so it can fail jobs again; {progress}"
    return f"{progress}; expires on {entry.expires}" if entry.expires else progress
