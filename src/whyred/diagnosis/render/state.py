"""The report's rows for leaked and suspected state, grouped and with secrets masked."""

import os

from msgspec.structs import replace

from whyred.core.secrets.masking import secrets_of
from whyred.core.secrets.shapes import MASK
from whyred.core.text import Row, wrapped
from whyred.diagnosis.document import ChangeEntry, LeakEntry
from whyred.trials.model.state import Change, Leak

MOST_SHOWN = 4
LIBRARY_AT_FAULT = (
    "is at fault, not the tests. They only call it, and what it keeps in a private cache changes a "
    "later result. Report it there."
)


def summarised(leaks: tuple[Leak, ...]) -> list[Leak]:
    """Drop duplicates, then group the leaks by owner, module or package until few are left."""
    leaks = tuple(shown for leak in leaks for shown in leak.captured or (leak,))
    distinct = list({leak.change.name: leak for leak in reversed(leaks)}.values())[::-1]
    if len(distinct) <= MOST_SHOWN:
        return distinct
    for group_of in (_owner, _module, _package):
        groups: dict[str, list[Leak]] = {}
        for leak in distinct:
            groups.setdefault(group_of(leak.change), []).append(leak)
        if len(groups) <= MOST_SHOWN:
            return [_collapsed(name, group) for name, group in groups.items()]
    rest = distinct[MOST_SHOWN - 1 :]
    names = ", ".join(dict.fromkeys(_owner(leak.change) for leak in rest))
    return [*distinct[: MOST_SHOWN - 1], _collapsed(names, rest)]


def change_entry(change: Change) -> ChangeEntry:
    values = change.before, change.after
    return ChangeEntry(change.name, *(MASK if secrets_of(change.name, v) else v for v in values))


def leak_entry(leak: Leak) -> LeakEntry:
    change = change_entry(leak.change)
    call_path = tuple(map(str, leak.write.frames)) if leak.write else ()
    return LeakEntry(
        change.name,
        change.before,
        change.after,
        written_at=call_path[-1] if call_path else None,
        code=leak.code or None,
        statement=leak.change.statement or None,
        call_path=call_path,
        written_inside=leak.write.inside if leak.write else None,
        culprit=leak.culprit,
        library_at_fault=leak.library,
    )


def rows(leaks: tuple[LeakEntry, ...], suspects: tuple[ChangeEntry, ...]) -> list[Row]:
    found: list[Row] = []
    for leak in leaks:
        found.append(("State", [_transition(leak)]))
        if leak.written_at:
            inside = [f"inside {leak.written_inside}"] if leak.written_inside else []
            callers = [f"called from {frame}" for frame in reversed(leak.call_path[:-1])]
            if len(callers) > 5:
                callers[3:-1] = ["..."]
            found.append(("Written", [f"{leak.written_at}   {leak.code or ''}", *inside, *callers]))
        if leak.statement:
            found.append(("Sent", [leak.statement]))
    for library in dict.fromkeys(filter(None, (leak.library_at_fault for leak in leaks))):
        found.append(("Fault", wrapped(f"{library} {LIBRARY_AT_FAULT}")))
    if suspects:
        found.append(("Unproved", list(map(_transition, suspects))))
    return found


def shared_lines(shared: LeakEntry) -> list[str]:
    code = f"   {shared.code}" if shared.code else ""
    return [shared.name, f"the victim {shared.before}", f"the culprit {shared.after}{code}"]


def _transition(change: ChangeEntry) -> str:
    another = "another " if change.before == change.after != MASK else ""
    return f"{change.name}   {change.before} -> {another}{change.after}"


def _owner(change: Change) -> str:
    return f"files in {os.path.dirname(change.name[5:]) or '.'}" if change.file else change.owner


def _module(change: Change) -> str:
    return "files" if change.file else change.root


def _package(change: Change) -> str:
    return _module(change).partition(".")[0]


def _collapsed(name: str, leaks: list[Leak]) -> Leak:
    if len(leaks) == 1:
        return leaks[0]
    whole = Change(name, "several", before=f"{len(leaks)} values", after="all changed")
    return replace(next((leak for leak in leaks if leak.write), leaks[0]), change=whole)
