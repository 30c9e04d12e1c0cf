"""Propose edits that give the victim the state that it needs."""

import ast
import builtins
import re
from collections.abc import Callable, Iterator

import libcst as cst
from libcst import matchers as m

from whyred.core.code.edits import Edit
from whyred.core.code.source import Source, is_import
from whyred.core.secrets.masking import is_secret_name, mask
from whyred.diagnosis.fixes.culprit import PatchTarget
from whyred.diagnosis.fixes.undoing import attribute_of, owner_of
from whyred.trials.model.state import Change, Leak


def borrowed_set_up(
    site: PatchTarget, leaks: list[Leak], read: Callable[[str], Source]
) -> Iterator[Edit]:
    """Yield an edit that reuses the culprit's fixture or call in the victim."""
    edit = Edit()
    for leak in leaks:
        if not leak.write:
            return
        first, *inner = leak.write.frames
        theirs = read(first.path)
        function, statement = theirs.function_at(first.line), theirs.statement_at(first.line)
        if function and PatchTarget(theirs, function, False, site.root).is_fixture:
            name = site.source.quoted(repr(function.name.value))
            edit += Edit(decorators=[f"{site.source.refer('pytest')}.mark.usefixtures({name})"])
            continue
        if not statement:
            return
        node: cst.CSTNode = statement.body[0]
        if inner:
            called = m.Name(inner[0].function)
            calls = m.findall(statement, m.Call(called | m.Attribute(attr=called)))
            node = calls[0] if calls else node
        if not inner and _is_all_that_it_checks(site, leak.change):
            return
        code = theirs.code(node) if is_import(statement) else _moved(node, theirs, site.source)
        if not code or code.startswith(("assert ", "self.")):
            return
        edit += Edit(prologue=[code])
    yield edit


def stated_values(site: PatchTarget, changes: list[Change], *, after: bool) -> Iterator[Edit]:
    """Set each piece to what it was before the culprit or, for a brittle test, after it."""
    edits = [_state(site, change, after) for change in changes]
    if all(edits) and not any(_is_all_that_it_checks(site, change) for change in changes):
        yield sum(filter(None, edits), Edit())


def _is_all_that_it_checks(site: PatchTarget, change: Change) -> bool:
    """Check if the test's only assertion reads this value, so that supplying it proves nothing."""
    checks = m.findall(
        site.function, m.Assert() | m.Call(m.Attribute(attr=m.Name(m.MatchRegex("assert.*"))))
    )
    word = re.findall(r"\w+", change.key or change.owner)[-1:]
    reads = len(checks) == 1 and set(word) <= set(re.findall(r"\w+", site.source.code(checks[0])))
    return reads and not change.method and change.kind != "module"


def _moved(node: cst.CSTNode, theirs: Source, ours: Source) -> str | None:
    """Rewrite code for use in another function, or return None if it needs local variables."""
    code = theirs.code(node)
    names = {n.id for n in ast.walk(ast.parse(code)) if isinstance(n, ast.Name)} - set(
        vars(builtins)
    )
    imported = {name: dotted for dotted, name in theirs.imports.items()}
    for name in names:
        if name in imported:
            pattern = rf"(?<![\w.'\"]){name}\b"
            code = re.sub(pattern, ours.refer(imported[name]), code)
        elif theirs.path != ours.path or not re.search(
            rf"^(def |class )?{name}\b", theirs.module.code, re.M
        ):
            return None
    return code


def _state(site: PatchTarget, change: Change, after: bool) -> Edit | None:
    source, owner = site.source, owner_of(change, site.source)
    value = change.after_literal if after else change.before_literal
    is_absent = (change.after if after else change.before) == "<absent>"
    if not owner or is_secret_name(change.name) or (value and mask(value) != value):
        return None
    if value and re.search(r"['\"](/|[A-Z]:\\)|\d{9}", value):  # A path or a timestamp
        return None
    if change.method and not after:
        return Edit(prologue=[f"{owner}.{change.method}()"])
    if not (value or is_absent):
        return None
    key = change.key and source.quoted(change.key)
    if change.kind in ("list", "set") and (found := attribute_of(change, source)):
        kind, owner, key = "attr", found[0], source.quoted(repr(found[1]))
    else:
        kinds = {"attribute": "attr", "item": "item", "module": "item", "environment": "env"}
        kind = kinds.get(change.kind, "")
    if not (kind and key):
        return None
    value = source.quoted(value or "")
    if site.is_unittest:
        patch = source.refer("unittest.mock", ".patch")
        call = (
            f"object({owner}, {key}, {value})"
            if kind == "attr"
            else f"dict({owner}, {{{key}: {value}}})"
        )
        return None if is_absent else Edit(decorators=[f"{patch}.{call}"])
    where = key if kind == "env" else f"{owner}, {key}"
    if not is_absent:
        lenient = ", raising=False" if kind == "attr" and change.was_absent else ""
        return Edit(["monkeypatch"], prologue=[f"monkeypatch.set{kind}({where}, {value}{lenient})"])
    lines = [f"monkeypatch.del{kind}({where}, raising=False)"]
    if change.kind == "module" and "." in key:  # Its package holds it too.
        lines.append(f"monkeypatch.delattr({key}, raising=False)")
    return Edit(["monkeypatch"], prologue=lines)
