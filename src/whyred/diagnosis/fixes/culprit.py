"""Propose edits that make a culprit or its fixture undo its own change, the simplest first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst
from libcst import matchers as m
from msgspec.structs import replace

from whyred.core.code.edits import Edit, indented
from whyred.core.code.source import Source
from whyred.core.secrets.masking import is_secret_name, mask
from whyred.diagnosis.fixes.accessors import as_setting
from whyred.diagnosis.fixes.undoing import (
    Undo,
    attribute_of,
    is_own_global,
    owner_of,
    reading,
    undo_for,
    undo_for_file,
)
from whyred.trials.model.state import Change, Leak

START = m.Call(m.Attribute(attr=m.Name("start")), args=[])
RELOAD = m.Call(m.Name("reload") | m.Attribute(attr=m.Name("reload")), [m.Arg()])
MOCK_RECORD = re.compile(r"(\._mock_children\[.*?])*\.(_mock_(call|mock_call)|method_calls).*")
RESTORED = "  # restored after the test"


@dataclass
class PatchTarget:
    """The test, fixture or `setUp` method that a patch edits."""

    source: Source
    function: cst.FunctionDef
    is_unittest: bool
    root: str

    @property
    def is_fixture(self) -> bool:
        return any(
            re.search(r"\bfixture\b", self.source.code(d.decorator))
            for d in self.function.decorators
        )

    @property
    def has_monkeypatch(self) -> bool:
        decorators = "".join(self.source.code(d.decorator) for d in self.function.decorators)
        return not self.is_unittest and not re.search(r"scope=.(?!function)", decorators)

    @property
    def is_test(self) -> bool:
        return not self.is_fixture and not self.function.name.value.startswith("setUp")

    @property
    def is_called(self) -> bool:
        """Whether other code calls the function, so that a new parameter would break it."""
        name = m.Name(self.function.name.value)
        calls = (node for node in self.source.positions if isinstance(node, cst.Call))
        return any(m.matches(call.func, name | m.Attribute(attr=name)) for call in calls)

    def clean_up(self, *call: str) -> Edit | None:
        if self.is_unittest:
            whole_class = self.function.name.value == "setUpClass"
            add = "cls.addClassCleanup" if whole_class else "self.addCleanup"
            return Edit(prologue=[f"{add}({', '.join(call)})"])
        if len(call) == 1:
            return Edit(parameters=["request"], prologue=[f"request.addfinalizer({call[0]})"])
        return None

    def statement(self, leak: Leak) -> cst.SimpleStatementLine | None:
        """Return this function's statement on the call path to the write."""
        for frame in leak.write.frames if leak.write else ():
            if (
                frame.path == self.source.path
                and self.source.function_at(frame.line) is self.function
            ):
                return self.source.statement_at(frame.line)
        return None


def edits(site: PatchTarget, leaks: list[Leak]) -> Iterator[Edit]:
    if whole := _stop_patch(site, leaks) or _restore_module(site, leaks):
        yield whole
    if (public := [replace(leak, change=as_setting(leak.change)) for leak in leaks]) != leaks:
        yield from _undo_edits(site, public)
    yield from _undo_edits(site, leaks)


def _undo_edits(site: PatchTarget, leaks: list[Leak]) -> Iterator[Edit]:
    options = [list(_one_liners(site, leak)) for leak in leaks]
    if any(is_secret_name(leak.change.name) or mask(leak.code) != leak.code for leak in leaks):
        # A patch that rewrote a secret's line would print the secret.
        options = [[edit for edit in each if not edit.replaced] for each in options]
    if all(options):
        for index in range(max(map(len, options))):
            yield sum((each[min(index, len(each) - 1)] for each in options), Edit())
    if edit := _save_and_restore(site, [leak.change for leak in leaks]):
        yield edit


def saving_and_restoring(
    changes: list[Change], source: Source, root: str
) -> tuple[list[str], list[str]] | None:
    """Return statements that save and that restore the changes, or None if one has no undo."""
    undos = [
        undo_for_file(c, root, source) if c.kind == "file" else undo_for(c, source) for c in changes
    ]
    if not all(undos):
        return None
    distinct: list[Undo] = list(dict.fromkeys(filter(None, undos)))
    before: list[str] = []
    after: list[str] = []
    for undo in distinct:
        name = (
            "saved"
            if sum(bool(u.save) for u in distinct) < 2
            else f"saved_{word_for(undo.save or '')}"
        )
        name += "_" * sum(line.startswith(name) for line in before)
        before += [f"{name} = {undo.save}"] if undo.save else []
        after.append(re.sub(r"\bsaved\b", name, undo.restore))
    return before, after


def word_for(code: str) -> str:
    word = re.findall(r"[a-z][a-z0-9_]*", f"state {code}".lower())[-1]
    return str(re.sub(r"^get_?", "", word) or "state").strip("_")


def _one_liners(site: PatchTarget, leak: Leak) -> Iterator[Edit]:
    change, source = leak.change, site.source
    owner = owner_of(change, source)
    if change.root_kind == "parameter":
        is_deep = bool(change.path)
        copied = f"{source.refer('copy')}.{'deepcopy' if is_deep else 'copy'}({change.root})"
        simple = f"{change.root}.copy()" if change.kind in ("list", "set", "item") else copied
        yield Edit(prologue=[f"{change.root} = {copied if is_deep else simple}"])
        return
    uses_fixture = [change.root] if change.root_kind == "fixture" else []
    if MOCK_RECORD.search(change.name) and owner:
        edit = site.clean_up(f"{MOCK_RECORD.sub('', owner)}.reset_mock")
        yield from [edit + Edit(uses_fixture)] if edit else []
    if site.has_monkeypatch:
        if direct := _with_monkeypatch(site, leak):
            yield direct
        # In an empty folder, a test that loops over what it finds would check nothing.
        may_move = change.was_absent and not m.findall(
            site.function, m.For() | m.If() | m.CompFor()
        )
        for parameters, line in _monkeypatches(change, owner, source):
            if parameters and not (may_move or line.startswith("monkeypatch.setattr")):
                continue
            yield Edit([*uses_fixture, "monkeypatch", *parameters], prologue=[line])
    is_mapping = change.kind in ("item", "dict", "environment") and not change.is_weak
    if is_mapping and owner and site.is_test and not uses_fixture:
        yield Edit(decorators=[f"{_patch(source)}.dict({owner})"])
    undo = undo_for(change, source)
    if undo and undo.call and (edit := site.clean_up(*undo.call)):
        yield edit + Edit(uses_fixture)


def _monkeypatches(
    change: Change, owner: str | None, source: Source
) -> Iterator[tuple[list[str], str]]:
    if change.name == "cwd":
        yield [], f"monkeypatch.chdir({source.quoted(repr('.'))}){RESTORED}"
    elif change.kind == "file":
        yield from _redirections(change, source)
    elif change.kind == "attribute" and owner and change.key and not change.was_absent:
        if is_own_global(change, source):
            arguments = "globals()", source.quoted(change.key), reading(change, owner, source)
            yield [], f"monkeypatch.setitem({', '.join(arguments)}){RESTORED}"
        elif change.root != "logging" and change.key != "'level'":  # Logging has its own setters.
            arguments = owner, source.quoted(change.key), reading(change, owner, source)
            yield [], f"monkeypatch.setattr({', '.join(arguments)}){RESTORED}"
    elif change.kind in ("list", "set", "counter") and (found := attribute_of(change, source)):
        is_counter = change.kind == "counter"
        new = f"{source.refer('itertools')}.{change.before}" if is_counter else f"{owner}.copy()"
        yield [], f"monkeypatch.setattr({found[0]}, {source.quoted(repr(found[1]))}, {new})"


def _redirections(change: Change, source: Source) -> Iterator[tuple[list[str], str]]:
    """Yield edits that redirect the file into the test's temporary folder."""
    if change.constant:
        module, name, is_text = change.constant
        path = f"tmp_path / {source.quoted(repr(change.file.rpartition('/')[2]))}"
        arguments = (
            source.refer(module),
            source.quoted(repr(name)),
            f"str({path})" if is_text else path,
        )
        yield ["tmp_path"], f"monkeypatch.setattr({', '.join(arguments)})"
    if change.name.startswith("file ~/"):
        yield ["tmp_path"], f"monkeypatch.setenv({source.quoted(repr('HOME'))}, str(tmp_path))"
    elif not change.name.startswith("file /"):
        yield ["tmp_path"], "monkeypatch.chdir(tmp_path)"


def _with_monkeypatch(site: PatchTarget, leak: Leak) -> Edit | None:
    """Rewrite the statement that made the change as a `monkeypatch` call."""
    change, code, statement = leak.change, site.source.code, site.statement(leak)
    if (
        not (statement and leak.write)
        or site.source.statement_at(leak.write.frames[-1].line) is not statement
    ):
        return None
    small, call = statement.body[0], None
    if isinstance(small, cst.Expr) and isinstance(small.value, cst.Call):
        name, arguments = code(small.value.func), [code(a.value) for a in small.value.args]
        if name.endswith("chdir") and len(arguments) == 1:
            call = "chdir", *arguments
        elif name == "sys.path.insert" and arguments[:1] == ["0"]:
            call = "syspath_prepend", *arguments[1:]
    elif isinstance(small, cst.Del) or (isinstance(small, cst.Assign) and len(small.targets) == 1):
        is_set = isinstance(small, cst.Assign)
        target = small.targets[0].target if isinstance(small, cst.Assign) else small.target
        verb, value = ("set", [code(small.value)]) if isinstance(small, cst.Assign) else ("del", [])
        if isinstance(target, cst.Attribute) and change.kind == "attribute":
            lenient = ["raising=False"] if is_set and change.was_absent else []
            name = site.source.quoted(repr(target.attr.value))
            call = f"{verb}attr", code(target.value), name, *value, *lenient
        elif isinstance(target, cst.Subscript) and change.kind in ("environment", "item", "module"):
            key = code(target)[len(code(target.value)) :].strip()[1:-1]
            where = ("env",) if change.kind == "environment" else ("item", code(target.value))
            call = verb + where[0], *where[1:], key, *value
    if not call:
        return None
    return Edit(
        ["monkeypatch"], replaced=[(statement, f"monkeypatch.{call[0]}({', '.join(call[1:])})")]
    )


def _stop_patch(site: PatchTarget, leaks: list[Leak]) -> Edit | None:
    statements = {site.statement(leak) for leak in leaks}
    edit = Edit()
    for number, statement in enumerate(sorted(filter(None, statements), key=site.source.code)):
        starts = m.findall(statement, START)
        if len(starts) != 1 or leaks[0].change.kind == "thread":
            return None
        receiver = cst.ensure_type(cst.ensure_type(starts[0], cst.Call).func, cst.Attribute).value
        lines, name = [site.source.code(statement.body[0])], site.source.code(receiver)
        if isinstance(receiver, cst.Call):
            name = f"patcher{number + 1 if number else ''}"
            started = statement.body[0].deep_replace(receiver, cst.Name(name))
            lines = [f"{name} = {site.source.code(receiver)}", site.source.code(started)]
        stop = site.clean_up(f"{name}.stop") or Edit()
        edit += Edit(stop.parameters, replaced=[(statement, "\n".join(lines + stop.prologue))])
    return edit if edit.replaced else None


def _restore_module(site: PatchTarget, leaks: list[Leak]) -> Edit | None:
    """Restore a reloaded module whole, since a reload rebinds all of its names."""
    statements = filter(None, map(site.statement, leaks))
    if not (site.is_test and any(m.findall(each, RELOAD) for each in statements)):
        return None
    calls = (cst.ensure_type(call, cst.Call) for call in m.findall(site.function, RELOAD))
    modules = [site.source.code(call.args[0].value) for call in calls]
    return Edit(decorators=[f"{_patch(site.source)}.dict(vars({module}))" for module in modules])


def _save_and_restore(site: PatchTarget, changes: list[Change]) -> Edit | None:
    if not (code := saving_and_restoring(changes, site.source, site.root)):
        return None
    before, after = code
    fixtures = list(dict.fromkeys(c.root for c in changes if c.root_kind == "fixture"))
    first = changes[0]
    subject = {"file": "files", "attribute": first.key}.get(first.kind) or first.owner
    name = f"restore_{word_for(subject)}"
    if site.is_fixture:
        return Edit(fixtures, prologue=before, teardown=after)
    if site.is_unittest:
        closure = Edit(prologue=[*before, f"\ndef {name}():\n{indented(*after)}\n"])
        return closure + (site.clean_up(name) or Edit())
    pytest = site.source.refer("pytest")
    head = f"@{pytest}.fixture\ndef {name}({', '.join(fixtures)}):"
    return Edit(
        decorators=[f"{pytest}.mark.usefixtures({site.source.quoted(repr(name))})"],
        definitions=[f"{head}\n{indented(*before, 'yield', *after)}"],
    )


def _patch(source: Source) -> str:
    return source.refer(
        "mock" if any(n.split(".")[0] == "mock" for n in source.imports) else "unittest.mock",
        ".patch",
    )
