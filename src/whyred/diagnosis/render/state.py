"""Leaks and suspects as people should see them: few, and without secrets."""

import os
from typing import Any

from msgspec.structs import replace

from whyred.core.secrets.masking import secrets_of
from whyred.core.secrets.shapes import MASK
from whyred.core.text import Row, wrapped
from whyred.trials.model.state import Change, Leak

MOST_SHOWN = 4


def summarised(leaks: tuple[Leak, ...]) -> list[Leak]:
    """Each piece once; more than four collapse to their owners."""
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


def change_document(change: Change) -> dict[str, Any]:
    def shown(value: str) -> str:
        return MASK if secrets_of(change.name, value) else value

    return {
        "name": change.name,
        "before": shown(change.before),
        "after": shown(change.after),
        "written_at": None,
    }


def leak_document(leak: Leak) -> dict[str, Any]:
    frames = leak.write.frames if leak.write else ()
    return change_document(leak.change) | {
        "written_at": str(frames[-1]) if frames else None,
        "code": leak.code or None,
        "call_path": [str(frame) for frame in frames],
        "written_inside": leak.write.inside if leak.write else None,
        "culprit": leak.culprit,
        "library_at_fault": leak.library,
    }


def rows(leaks: list[dict[str, Any]], suspects: list[dict[str, Any]]) -> list[Row]:
    found: list[Row] = []
    for leak in leaks:
        found.append(("State", [_transition(leak)]))
        if leak["written_at"]:
            inside = [f"inside {leak['written_inside']}"] if leak["written_inside"] else []
            callers = [f"called from {frame}" for frame in reversed(leak["call_path"][:-1])]
            callers[3:-1] = ["..."] if len(callers) > 5 else callers[3:-1]
            found.append(
                ("Written", [f"{leak['written_at']}   {leak['code'] or ''}", *inside, *callers])
            )
    for library in dict.fromkeys(filter(None, (leak["library_at_fault"] for leak in leaks))):
        blame = f"{library} is at fault, not the tests. They only call it, and what it keeps in a "
        found.append(
            ("Fault", wrapped(f"{blame}private cache changes a later result. Report it there."))
        )
    if suspects:
        found.append(("Unproved", list(map(_transition, suspects))))
    return found


def shared_lines(shared: dict[str, Any]) -> list[str]:
    code = f"   {shared['code']}" if shared["code"] else ""
    return [
        shared["name"],
        f"the victim {shared['before']}",
        f"the culprit {shared['after']}{code}",
    ]


def _transition(change: dict[str, Any]) -> str:
    before, after = change["before"], change["after"]
    return f"{change['name']}   {before} -> {'another ' * (before == after != MASK)}{after}"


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
