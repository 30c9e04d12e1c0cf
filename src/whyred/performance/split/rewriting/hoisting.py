"""Rewrite a loop's iterable so that a decorator can evaluate it at import time."""

import ast
from dataclasses import dataclass, field

from whyred.performance.loops import flow
from whyred.performance.loops.independence import SplitLoop
from whyred.performance.loops.scopes import (
    Function,
    Scope,
    bound_by,
    first_line,
    name_of,
    own_nodes,
)
from whyred.performance.split.rewriting.text import SourceText

# These only arrange values, so calling them earlier changes nothing.
ARRANGING = {
    *("range", "zip", "enumerate", "list", "tuple", "set", "frozenset", "dict", "sorted", "len"),
    *("reversed", "items", "keys", "values", "split", "product", "chain", "from_iterable"),
    *("combinations", "combinations_with_replacement", "permutations", "zip_longest", "pairwise"),
    *("slice", "float", "int", "complex", "arange", "linspace", "logspace", "geomspace", "array"),
}
DISPLAY = ast.List | ast.Tuple | ast.Set | ast.Dict | flow.Comprehension | ast.Lambda
SIMPLE = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant | DISPLAY
LONGEST_INLINED = 60


class NotHoistable(Exception):
    """The cases need something that exists only while the test runs. The message says what."""


@dataclass
class Moves:
    """What hoisting takes out of the test and its helper."""

    constants: dict[ast.expr, tuple[str, str]] = field(default_factory=dict)  # Name and code
    removed: list[ast.stmt] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # From the removed statements

    def add(self, other: "Moves") -> None:
        self.constants |= other.constants
        self.removed += other.removed
        self.comments += other.comments


class HoistedIterable:
    """One level's iterable, as code for a decorator. Creating it may raise NotHoistable."""

    def __init__(self, site: SplitLoop, level: int, text: SourceText, earlier: Moves) -> None:
        self.site, self.text, self.earlier = site, text, earlier
        self.outer = flow.bound_in(loop.target for loop in site.loops[:level])
        self.moves = Moves()
        self.is_dependent = False  # Whether it uses an outer level's variable
        self.uses_class = False
        # Whether it calls other code, or reads a name that may be missing
        self.calls = self.looks_up = False
        values = self.whole = site.loops[level].iter
        self._check_shape(values)
        self.code = self._code(values, site.scope)
        if site.is_in_helper and _has_data(values):  # The helper keeps its loop.
            if {name.id for name in flow.free_names(values)}.isdisjoint(site.scope.bindings):
                self.code = self._constant(values, self.code, f"{site.function.name}_cases")
            elif level:
                raise NotHoistable("the helper's arguments choose them")

    def _check_shape(self, node: ast.AST) -> None:
        """Refuse an iterable whose length the code under test decides. It may make the values."""
        if isinstance(node, ast.Call) and name_of(node.func) not in ARRANGING:
            raise NotHoistable(f"`{ast.unparse(node.func)}()` makes them")
        if isinstance(node, flow.Comprehension):
            self._check_shape(node.generators[0].iter)
        elif not isinstance(node, DISPLAY):
            for child in ast.iter_child_nodes(node):
                self._check_shape(child)

    def _code(self, node: ast.expr, scope: Scope) -> str:
        replaced: dict[ast.expr, str] = {}
        free = set(flow.free_names(node))
        for each in ast.walk(node):
            if isinstance(each, ast.Await | ast.Yield | ast.NamedExpr):
                raise NotHoistable("an expression makes them")
            self.calls |= isinstance(each, ast.Call) and name_of(each.func) not in ARRANGING
            if (
                isinstance(each, ast.Attribute)
                and each.value in free
                and self._is_class(each.value)
            ):
                free.remove(each.value)
                replaced[each] = self._of_class(each, node)
            elif isinstance(each, ast.Attribute):
                self.looks_up |= each.attr not in ARRANGING
            elif isinstance(each, ast.Name) and each in free:
                replaced[each] = self._of_name(each, scope)
        return self.text.code(node, replaced)

    def _is_class(self, node: ast.expr) -> bool:
        owner = self.site.test.owner
        return owner is not None and name_of(node) in ("self", "cls", name_of(owner.node))

    def _of_class(self, node: ast.Attribute, top: ast.expr) -> str:
        owner = self.site.test.owner
        value, holder = (owner and owner.member(node.attr)) or (None, None)
        if not (holder and isinstance(value, ast.expr)):
            raise NotHoistable(f"`{ast.unparse(node)}` is no constant of the test's own class")
        if holder is not owner:
            return f"{name_of(holder.node)}.{node.attr}"
        if value.lineno > self.site.test_function.lineno or _is_in_inner_scope(node, top):
            raise NotHoistable(f"a decorator cannot see `{ast.unparse(node)}` from there")
        self.uses_class = True
        return node.attr

    def _of_name(self, node: ast.Name, scope: Scope) -> str:
        name = node.id
        if scope is self.site.scope and name in self.outer:
            self.is_dependent = True
            return name
        if name not in scope.bindings or scope is scope.module:
            return self._of_global(name)
        if name in scope.arguments and not scope.bindings[name]:
            argument, caller = scope.arguments[name]
            assert isinstance(argument, ast.expr)
            self._check_shape(argument)
            code = self._code(argument, caller)
            is_given = caller is self.site.test and _has_data(argument)
            return self._constant(argument, code, name) if is_given else _grouped(argument, code)
        return self._of_local(node, scope)

    def _of_global(self, name: str) -> str:
        test = self.site.test
        module, line = test.module.node, top_of(self.site).lineno
        lines = [getattr(n, "lineno", 0) for n in own_nodes(module) if name in bound_by(n)]
        if min(lines, default=0) >= line or (test.owner and name in test.owner.bindings):
            raise NotHoistable(f"a decorator cannot see `{name}` from there")
        self.looks_up |= bool(lines) and name not in flow.bound_in(_unconditional(module))
        return name

    def _of_local(self, node: ast.Name, scope: Scope) -> str:
        assert isinstance(scope.node, Function)
        value = scope.bindings[node.id]
        assignments = (s for s in scope.node.body if isinstance(s, ast.Assign | ast.AnnAssign))
        statement = next((s for s in assignments if value and s.value is value), None)
        if not (statement and isinstance(value, ast.expr)) or len(flow.bound_in([statement])) > 1:
            raise NotHoistable(f"`{node.id}` is set as the test runs")
        if known := (self.earlier.constants | self.moves.constants).get(value):
            return known[0]
        self._check_shape(value)
        called, self.calls = self.calls, False
        code = self._code(value, scope)
        uses = sum(isinstance(n, ast.Name) and n.id == node.id for n in ast.walk(scope.node)) - 1
        stays = uses > 1 or self.site.is_in_helper
        if stays and (self.calls or _depends_on_arguments(value, scope)):
            raise NotHoistable(f"`{node.id}` is made as the test runs, and used there too")
        self.calls |= called
        is_short = "\n" not in code and len(code) <= LONGEST_INLINED
        if not stays:
            self._remove(statement)
            if is_short or node is self.whole or self.uses_class:
                return code if node is self.whole else _grouped(value, code)
        return self._constant(value, code, node.id)

    def _constant(self, value: ast.expr, code: str, name: str) -> str:
        if self.uses_class:
            raise NotHoistable(f"`{name}` is made from the class's attributes")
        known = self.earlier.constants | self.moves.constants
        if value not in known:
            name = "_".join("".join(c if c.isalnum() else " " for c in name).split())
            test = self.site.test_function.name.removeprefix("test").strip("_")
            longer = test if name in test.split("_") else f"{test}_{name}"
            candidates = [
                name.upper(),
                longer.upper() if longer.isidentifier() else f"TEST_{longer}",
            ]
            known[value] = self.moves.constants[value] = self.text.new_name(*candidates), code
        return known[value][0]

    def _remove(self, statement: ast.stmt) -> None:
        lines, last = self.text.lines, statement.end_lineno or 0
        above = lines[self.text.comments_above(statement.lineno) - 1 : statement.lineno - 1]
        beside = lines[last - 1].encode()[statement.end_col_offset :].decode()
        self.moves.comments += [line.strip() for line in (*above, beside) if "#" in line]
        self.moves.removed.append(statement)


def top_of(site: SplitLoop, function: Function | None = None) -> ast.stmt:
    """Return the top-level statement that holds the function, which by default is the test."""
    line = (function or site.test_function).lineno
    return next(s for s in reversed(site.test.module.node.body) if first_line(s) <= line)


def _unconditional(module: ast.AST) -> list[ast.AST]:
    return [s for s in ast.iter_child_nodes(module) if not isinstance(s, ast.If | ast.Try)]


def _has_data(node: ast.AST) -> bool:
    """Check if the node holds literal data, a copy of which could go stale."""
    return any(isinstance(each, ast.Constant | DISPLAY) for each in ast.walk(node))


def _depends_on_arguments(node: ast.AST, scope: Scope) -> bool:
    """Check if the node's value differs from one caller of the helper to another."""
    values = ((name.id, scope.bindings.get(name.id)) for name in flow.free_names(node))
    return any(
        name in scope.arguments or (value and _depends_on_arguments(value, scope))
        for name, value in values
    )


def _grouped(node: ast.expr, code: str) -> str:
    return code if isinstance(node, SIMPLE) and not isinstance(node, ast.Lambda) else f"({code})"


def _is_in_inner_scope(node: ast.AST, top: ast.AST) -> bool:
    """Check if the node is in a lambda or comprehension, where class names are not visible."""
    return any(
        isinstance(each, ast.Lambda)
        or (isinstance(each, flow.Comprehension) and node not in ast.walk(each.generators[0].iter))
        for each in flow.ancestors(node, top)
    )
