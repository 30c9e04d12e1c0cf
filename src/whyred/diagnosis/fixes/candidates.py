"""List the patches worth trying for a set of leaks, the best first."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby

import libcst as cst
from libcst import matchers as m

from whyred.core.code.edits import Edit, apply, indented
from whyred.core.code.source import Source, is_import
from whyred.core.ids import file_of, function_of
from whyred.diagnosis.fixes import culprit, victim
from whyred.diagnosis.fixes.culprit import PatchTarget, saving_and_restoring, word_for
from whyred.diagnosis.fixes.undoing import owner_of
from whyred.trials.model.state import Definition, Leak

CHEAP_FIXTURE = 0.01  # Seconds of set-up that every test can afford to repeat
Proposal = tuple[Source, cst.FunctionDef | None, Edit]
Reader = Callable[[str], Source]


def patches(
    leaks: tuple[Leak, ...], test: str, brittle: bool, root: str, contents: Callable[[str], bytes]
) -> Iterator[tuple[str, bytes]]:
    """Yield each patch as a path and its new contents. `test` is the victim."""
    read = cache(lambda path: Source(path, contents(path)))
    # Undoing any one culprit is a fix. They go in order, as later leaks may follow from earlier.
    groups = [list(group) for _, group in groupby(leaks, lambda leak: leak.culprit)]
    proposers = [_at_the_source(group, root, read) for group in groups]
    proposers.append(_in_victim(groups[-1], test, root, read))
    seen = set()
    for proposals in [_for_brittle(list(leaks), test, root, read)] if brittle else proposers:
        try:
            for source, function, edit in proposals:
                if (
                    edit.parameters
                    and function
                    and PatchTarget(source, function, False, root).is_called
                ):
                    continue
                if (patch := (source.path, apply(source, function, edit))) not in seen:
                    seen.add(patch)
                    yield patch
        except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, OSError, UnicodeError):
            continue  # The file does not parse, or a name cannot be written as code.


def _at_the_source(leaks: list[Leak], root: str, read: Reader) -> Iterator[Proposal]:
    if "::" not in leaks[0].culprit:
        yield from _at_import(leaks, root, read)
        return
    findings, write = leaks[0].findings, leaks[0].write
    assert findings
    yield from _release_lock(leaks, read)
    fixtures = {leak.change.root if leak.change.root_kind == "fixture" else "" for leak in leaks}
    shared = findings.fixtures.get(fixtures.pop()) if len(fixtures) == 1 else None
    is_cheap = shared and shared.seconds is not None and shared.seconds < CHEAP_FIXTURE
    if shared and is_cheap:
        yield from _narrow_scope(shared, read)
    test = findings.culprit or _definition(leaks[0].culprit, read)
    sites = [_site(test, root, read)] if test else []
    if write and (
        helper := _site(Definition(write.frames[0].path, write.frames[0].line), root, read)
    ):
        helper.is_unittest = helper.function.name.value.startswith("setUp")
        sites[:0] = [] if helper.is_test else [helper]
    for site in filter(None, sites):
        yield from ((site.source, site.function, edit) for edit in culprit.edits(site, leaks))
    if shared and not is_cheap:
        yield from _narrow_scope(shared, read)


def _for_brittle(leaks: list[Leak], test: str, root: str, read: Reader) -> Iterator[Proposal]:
    if site := _victims_site(leaks, test, root, read):
        borrowed = victim.borrowed_set_up(site, leaks, read)
        stated = victim.stated_values(site, [leak.change for leak in leaks], after=True)
        is_direct = all(leak.write and len(leak.write.frames) == 1 for leak in leaks)
        for edits in (stated, borrowed) if is_direct else (borrowed, stated):
            yield from ((site.source, site.function, edit) for edit in edits)


def _in_victim(leaks: list[Leak], test: str, root: str, read: Reader) -> Iterator[Proposal]:
    if site := _victims_site(leaks, test, root, read):
        for edit in victim.stated_values(site, [leak.change for leak in leaks], after=False):
            yield site.source, site.function, edit


def _victims_site(leaks: list[Leak], test: str, root: str, read: Reader) -> PatchTarget | None:
    definition = (leaks[0].findings and leaks[0].findings.victim) or _definition(test, read)
    return _site(definition, root, read) if definition else None


def _definition(test: str, read: Reader) -> Definition | None:
    """Locate a test by its id, for when the probe inspected state before collecting it."""
    source = read(file_of(test))
    node: cst.CSTNode = source.module
    is_unittest = False
    for name in function_of(test).split("::")[1:]:
        if not (found := m.findall(node, m.ClassDef(m.Name(name)) | m.FunctionDef(m.Name(name)))):
            return None
        node = found[0]
        is_unittest |= any("Test" in source.code(base) for base in getattr(node, "bases", ()))
    return Definition(source.path, source.positions[node].start.line, is_unittest)


def _site(definition: Definition, root: str, read: Reader) -> PatchTarget | None:
    source = read(definition.path)
    function = source.function_at(definition.line)
    return PatchTarget(source, function, definition.is_unittest, root) if function else None


def _narrow_scope(fixture: Definition, read: Reader) -> Iterator[Proposal]:
    source = read(fixture.path)
    function = source.function_at(fixture.line)
    for decorator in function.decorators if function else ():
        if isinstance(call := decorator.decorator, cst.Call):
            scopes = [arg for arg in call.args if m.matches(arg, m.Arg(keyword=m.Name("scope")))]
            rest = ", ".join(source.code(a).rstrip(",") for a in call.args if a not in scopes)
            if scopes:
                code = source.code(call.func) + (f"({rest})" if rest else "")
                yield source, None, Edit(replaced=[(decorator, code)])


def _release_lock(leaks: list[Leak], read: Reader) -> Iterator[Proposal]:
    """Turn `acquire` and `release` in one block into a `with`, which an exception cannot skip."""
    if len(leaks) > 1 or leaks[0].change.kind != "lock" or not leaks[0].write:
        return
    frame = leaks[0].write.frames[-1]
    source = read(frame.path)
    acquire = source.statement_at(frame.line)
    if not (acquire and (code := source.code(acquire.body[0])).endswith(".acquire()")):
        return
    lock = code.removesuffix(".acquire()")
    blocks = (n for n in source.positions if isinstance(n, cst.IndentedBlock) and acquire in n.body)
    for body in (list(block.body) for block in blocks):
        rest = body[body.index(acquire) + 1 :]
        texts = [source.code(statement) for statement in rest]
        if (release := f"{lock}.release()") in texts[1:]:
            end = texts.index(release)
            held = "".join(map(cst.Module([]).code_for_node, rest[:end])).rstrip()
            replaced = [
                (acquire, f"with {lock}:\n{indented(held)}"),
                *((s, "") for s in rest[: end + 1]),
            ]
            yield source, None, Edit(replaced=list(replaced))


def _at_import(leaks: list[Leak], root: str, read: Reader) -> Iterator[Proposal]:
    """Confine a top-level statement's effect to the file's own tests, or to the import itself."""
    changes = [leak.change for leak in leaks]
    frames = {leak.write.frames[0] if leak.write else None for leak in leaks}
    if None in frames or any(change.kind == "module" for change in changes):
        return
    source = read(leaks[0].culprit)
    ordered = sorted(filter(None, frames), key=lambda frame: frame.line)
    statements = [source.statement_at(f.line) if f.path == source.path else None for f in ordered]
    top_level = [s for s in statements if s and s in source.module.body]
    if len(top_level) < len(statements) or not (
        code := saving_and_restoring(changes, source, root)
    ):
        return
    before, after = code
    texts = [source.code(statement.body[0]) for statement in top_level]
    if not any(map(is_import, top_level)):
        name = f"set_{word_for(changes[0].name)}"
        head = f"@{source.refer('pytest')}.fixture(autouse=True)\ndef {name}():"
        fixture = f"{head}\n{indented(*before, *texts, 'yield', *after)}"
        replaced = [(top_level[0], fixture), *((statement, "") for statement in top_level[1:])]
        yield source, None, Edit(replaced=list(replaced))
    if len(top_level) == 1:
        owners = {owner_of(change, source) for change in changes}
        remark = "# This changes state that other tests rely on.\n"
        if len(owners) == 1 and all(change.kind in ("item", "environment") for change in changes):
            patch = source.refer("unittest.mock", ".patch")
            wrapped = f"{remark}with {patch}.dict({owners.pop()}):\n{indented(*texts)}"
        else:
            wrapped = remark + "\n".join([*before, *texts, *after])
        # It goes below the other imports, since it may need them.
        last = [*filter(is_import, source.module.body), top_level[0]][-1 - is_import(top_level[0])]
        if last is top_level[0]:
            yield source, None, Edit(replaced=[(last, f"\n{wrapped}")])
        else:
            moved = f"{source.code(last)}\n\n{wrapped}"
            yield source, None, Edit(replaced=[(top_level[0], ""), (last, moved)])
