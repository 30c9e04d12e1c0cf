"""Decide from a loop's source and a traced run whether its iterations depend on each other."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from whyred.performance.loops import flow
from whyred.performance.loops.finding import LoopNest
from whyred.performance.loops.scopes import (
    Function,
    Scope,
    altered_by,
    first_line,
    name_of,
    own_nodes,
)
from whyred.trials.model.splits import Body, Dependence, Refused, WatchedIteration

CHECKS = re.compile("assert|check|test|verify|compare|expect|raises|warns|fail", re.I)


@dataclass(frozen=True)
class SplitLoop(LoopNest):
    """The levels of a loop nest that are to become cases of one test."""

    test: Scope

    @property
    def function(self) -> Function:
        assert isinstance(self.scope.node, Function)
        return self.scope.node

    @property
    def test_function(self) -> Function:
        assert isinstance(self.test.node, Function)
        return self.test.node

    @property
    def is_in_helper(self) -> bool:
        return self.scope is not self.test

    @cached_property
    def calls(self) -> list[ast.Call]:
        """The test's calls of the helper that holds the loop."""
        calls = (node for node in ast.walk(self.test.node) if isinstance(node, ast.Call))
        return [call for call in calls if self.test.resolve(call.func)[0] is self.function]

    @cached_property
    def subtest(self) -> ast.With | None:
        """The `with self.subTest(...):` block, if it is the loop's whole body."""
        match self.loops[-1].body:
            case [ast.With([ast.withitem(ast.Call(ast.Attribute(attr="subTest")), None)]) as block]:
                return block
        return None

    @property
    def statements(self) -> list[ast.stmt]:
        return (self.subtest or self.loops[-1]).body

    @cached_property
    def targets(self) -> list[str]:
        return flow.bound_in(loop.target for loop in self.loops)

    @cached_property
    def assigned(self) -> list[str]:
        return flow.bound_in(self.statements)

    @cached_property
    def earlier(self) -> set[str]:
        """The names that can have a value as the loop begins."""
        nodes = list(own_nodes(self.function))
        outer = (node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
        before = (n for n in nodes if isinstance(n, ast.expr | ast.arg | ast.alias | Function))
        found = flow.bound_in(node for node in before if node.lineno < self.line)
        return {*found, *(name for node in outer for name in node.names)}

    @cached_property
    def tail(self) -> list[ast.stmt]:
        return flow.after(self.loops[0], self.function)

    def body(self, path: str) -> Body:
        own = {*self.targets, *self.assigned}
        uses = [use for statement in self.statements for use in _uses(statement, None)]
        shared = [dotted for dotted, _ in uses if dotted.partition(".")[0] not in own]
        shared += [name.id for name in flow.read_early(self.tail) if name.id in self.earlier]
        handled = {dotted for dotted, parent in uses if not _is_argument(parent)}
        return Body(
            path,
            self.test_function.name,
            self.function.name,
            first_line(self.statements[0]),
            self.statements[-1].end_lineno or 0,
            tuple(self.targets),
            tuple(self.assigned),
            tuple(dict.fromkeys(shared)),
            tuple(sorted(set(shared) - handled)),
        )


def check_text(site: SplitLoop) -> None:
    """Raise Refused if the source alone shows that the loop cannot be split."""
    if site.is_in_helper and len(site.calls) != 1:
        message = "The test must call the loop's helper itself, and in one place only."
        raise Refused("unsupported", site.calls[-1].lineno if site.calls else site.line, message)
    for jump in flow.jumps(site.statements):
        if isinstance(jump, ast.Break):
            message = "`break` ends the loop early, so later cases run only if earlier ones allow."
            raise Refused("break", jump.lineno, message)
    for node in own_nodes(site.loops[0]):
        if isinstance(node, ast.Return):
            message = "`return` ends the test early, so later cases run only if earlier ones allow."
            raise Refused("return", node.lineno, message)
    for loop in site.loops:
        if loop.orelse:
            raise Refused("unsupported", loop.orelse[0].lineno, "The loop has an `else` block.")
    early = flow.read_early(site.statements, flow.bound_in([site.loops[-1].target]))
    kept = (site.earlier | set(site.targets)) & set(site.assigned)
    carried = [name for name in early if name.id in kept]
    for name in flow.read_early(site.tail):
        if any(name.id == each.id for each in carried):
            raise _accumulator(name, _line_of_change(site, name.id))
        if name.id in (*site.targets, *site.assigned):
            message = f"`{name.id}` is used after the loop, with its last iteration's value."
            raise Refused("carried", name.lineno, message)
    for name in carried:
        message = (
            f"`{name.id}` is set in one iteration and read in the next, on line {name.lineno}."
        )
        raise Refused("carried", _line_of_change(site, name.id), message)
    read = {node.id for s in site.statements for node in ast.walk(s) if isinstance(node, ast.Name)}
    for level, loop in enumerate(site.loops):
        inner = {name.id for each in site.loops[level + 1 :] for name in flow.free_names(each.iter)}
        if (read | inner).isdisjoint(flow.bound_in([loop.target])):
            message = "The loop never uses its variable, so its iterations are repeats, not cases."
            raise Refused("repeats", loop.lineno, message)


def check_purpose(site: SplitLoop) -> None:
    """Refuse a loop that only prepares for a later check, as by filling a database."""
    later = next(filter(_is_check, (node for each in site.tail for node in ast.walk(each))), None)
    if later and not any(map(_is_check, ast.walk(site.loops[0]))):
        message = "The loop checks nothing itself, so it seems to prepare for this check."
        raise Refused("accumulator", getattr(later, "lineno", site.line), message)


def _is_check(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Call) and bool(CHECKS.search(name_of(node.func)))
    return is_call or isinstance(node, ast.Assert | ast.Raise)


def refusal_for(site: SplitLoop, dependence: Dependence) -> Refused:
    name = dependence.name
    line = dependence.line or _line_of_change(site, name)
    if dependence.kind == "shared":
        message = f"Several cases get the same object as `{name}`, and each changes it."
        return Refused("shared", line, message)
    if dependence.kind == "file":
        is_inside = line <= (site.loops[0].end_lineno or 0)
        message = f"This reads `{name}`, which holds what other iterations wrote."
        return Refused("state" if is_inside else "accumulator", line, message)
    if dependence.kind == "seed":
        subject = name if " " in name else f"the generator in `{name}`"
        return Refused(
            "seed",
            line,
            f"Each iteration draws from {subject}, which is seeded before the loop. Split, all "
            "cases would draw the same numbers: they might pass, but would cover less.",
        )
    for use in flow.read_early(site.tail):
        if use.id == name:
            return _accumulator(use, line)
    message = f"This changes `{name}`, and each iteration starts with what the last one left in it."
    return Refused("state", line, message)


def volatile(once: Sequence[WatchedIteration], again: Sequence[WatchedIteration]) -> set[str]:
    """Return the names whose values differ between two runs of one loop."""
    pairs = zip(once, again, strict=False)
    return {name for one, other in pairs for name in _differing(one, other, ())}


def first_difference(
    iterations: Sequence[WatchedIteration],
    cases: Sequence[WatchedIteration],
    ignored: Collection[str],
) -> tuple[WatchedIteration, str | None] | None:
    """Find an iteration or a case without an equal, and a name that differs in the nearest one."""

    def key(turn: WatchedIteration) -> tuple[int, ...]:
        return tuple(digest for name, digest in turn.targets.items() if name not in ignored)

    unmatched = defaultdict(list)
    for turn in iterations:
        unmatched[key(turn)].append(turn)
    for turn in cases:
        if not (alike := unmatched[key(turn)]):
            return turn, None
        equal = next((each for each in alike if not _differing(turn, each, ignored)), None)
        if not equal:
            return turn, min((_differing(turn, each, ignored) for each in alike), key=len)[0]
        alike.remove(equal)
    return next(((turn, None) for left in unmatched.values() for turn in left), None)


def _differing(
    one: WatchedIteration, other: WatchedIteration, ignored: Collection[str]
) -> list[str]:
    """List the names whose digests differ. An unchanged variable has no digest to compare."""
    ours, theirs = one.targets | one.values, other.targets | other.values
    return [n for n, digest in ours.items() if theirs.get(n, digest) != digest and n not in ignored]


def line_of(site: SplitLoop, name: str) -> int:
    return _line_of_change(site, name.removesuffix("()"))


def _accumulator(use: ast.Name, line: int) -> Refused:
    message = f"`{use.id}` gathers a result from all iterations, which line {use.lineno} then uses."
    return Refused("accumulator", line, message)


def _line_of_change(site: SplitLoop, name: str) -> int:
    """Return the line where the body changes the name, or else where it first mentions it."""
    nodes = [node for statement in site.statements for node in ast.walk(statement)]
    last = name.rpartition(".")[2]
    mentions = [
        node
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute)
        and last == (node.id if isinstance(node, ast.Name) else node.attr)
    ]
    stores = [node.lineno for node in mentions if isinstance(node.ctx, ast.Store)]
    stores += [
        node.lineno for node in nodes if isinstance(node, ast.expr) and altered_by(node) == name
    ]
    return min(stores or [node.lineno for node in mentions] or [site.line])


def _uses(node: ast.AST, parent: ast.AST | None) -> Iterator[tuple[str, ast.AST | None]]:
    """Yield each dotted name, with its parent node."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name):
        yield ast.unparse(node), None if getattr(parent, "func", None) is node else parent
    else:
        for child in ast.iter_child_nodes(node):
            yield from _uses(child, node)


def _is_argument(parent: ast.AST | None) -> bool:
    return isinstance(parent, ast.Call | ast.keyword)
