"""Resolve the names in a test file, and count their items, without running it."""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import comb, perm, prod

Function = ast.FunctionDef | ast.AsyncFunctionDef
Bound = tuple[ast.AST, "Scope"]  # An expression or a definition, with its scope

SAME_SIZE = ("list", "tuple", "sorted", "reversed", "enumerate", "iter", "array")
ALTERING = ("append", "extend", "insert", "remove", "pop", "update", "add", "discard", "setdefault")
SET_UPS = ("setUp", "setUpClass", "setup_method", "setup_class")
DEEPEST = 20  # The longest chain of aliases to follow


class Scope:
    """The names of a module, a class or one call. Only names bound exactly once are resolved."""

    def __init__(
        self,
        node: ast.Module | ast.ClassDef | Function,
        outer: "Scope | None" = None,
        owner: "Scope | None" = None,
        arguments: dict[str, Bound] | None = None,
    ) -> None:
        """`owner` is the scope of the class that `self` refers to."""
        self.node, self.outer, self.owner = node, outer, owner
        self.arguments = arguments or {}

    @property
    def module(self) -> "Scope":
        return self.outer.module if self.outer else self

    def of_test(self, test: str) -> "Scope | None":
        """Return the scope of the function with that test id."""
        scope = self
        for name in test.partition("[")[0].split("::")[1:]:
            node, _ = scope.member(name) or (None, None)
            if not isinstance(node, ast.ClassDef | Function):
                return None
            scope = Scope(node, self, None if scope is self else scope)
        return scope if isinstance(scope.node, Function) else None

    def of_line(self, line: int) -> "Scope | None":
        """Return the scope of the outermost function that spans the line, decorators included."""
        for node in own_nodes(self.node):
            if isinstance(node, ast.ClassDef | Function):
                scope = Scope(node, self.module, self if self.outer else None)
                if first_line(node) <= line <= (node.end_lineno or 0):
                    return scope if isinstance(node, Function) else scope.of_line(line)
        return None

    def of_call(self, call: ast.Call) -> "Scope | None":
        """Return the scope of a called function in the same file, with its arguments bound."""
        function, _ = self.resolve(call.func)
        if not isinstance(function, Function):
            return None
        names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        is_method = isinstance(call.func, ast.Attribute) and names[:1] in (["self"], ["cls"])
        given = dict(zip(names[is_method:], call.args, strict=False))
        given |= {each.arg: each.value for each in call.keywords if each.arg}
        defaults = zip(reversed(names), reversed(function.args.defaults), strict=False)
        arguments: dict[str, Bound] = {name: (value, self.module) for name, value in defaults}
        arguments |= {name: (value, self) for name, value in given.items()}
        return Scope(function, self.module, self.owner, arguments)

    def member(self, name: str, depth: int = 0) -> Bound | None:
        """Look up a member of this class or of its bases."""
        if name in self.bindings:
            return (value, self) if (value := self.bindings[name]) else None
        for base in getattr(self.node, "bases", ()) if depth < DEEPEST else ():
            node, _ = self.module.resolve(base)
            if isinstance(node, ast.ClassDef) and (
                found := Scope(node, self.module).member(name, depth + 1)
            ):
                return found
        return None

    def resolve(self, node: ast.AST, depth: int = 0) -> Bound:
        found = None
        if isinstance(node, ast.Name):
            found = self._look_up(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            holder, _ = self.resolve(node.value, depth + 1) if depth < DEEPEST else (None, None)
            if isinstance(holder, ast.ClassDef):
                found = Scope(holder, self.module).member(node.attr)
            elif self.owner and node.value.id in ("self", "cls"):
                found = self.owner.member(node.attr) or self.owner._set_up(node.attr)
        return found[1].resolve(found[0], depth + 1) if found and depth < DEEPEST else (node, self)

    def size(self, node: ast.AST, depth: int = 0) -> int | None:
        node, scope = self.resolve(node)
        if depth > DEEPEST:
            return None
        if (items := scope._items(node, depth)) is not None:
            return len(items)
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            return len(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            left, right = (scope.size(side, depth + 1) for side in (node.left, node.right))
            return None if left is None or right is None else left + right
        return scope._size_of_call(node, depth + 1) if isinstance(node, ast.Call) else None

    @cached_property
    def bindings(self) -> dict[str, ast.AST | None]:
        """Each name's value, or None if the name is rebound, mutated or not a plain assignment."""
        nodes = list(own_nodes(self.node))
        values: dict[str, ast.AST] = {}
        counts = Counter(name for node in nodes for name in bound_by(node))
        counts.update(counts.keys() & set(map(altered_by, nodes)))
        for node in nodes:
            if isinstance(node, ast.ClassDef | Function):
                values[node.name] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                values |= {t.id: node.value for t in targets if isinstance(t, ast.Name)}
        return {name: values.get(name) if count == 1 else None for name, count in counts.items()}

    def _set_up(self, name: str) -> Bound | None:
        """Find an attribute that a set-up method binds and nothing else in the class changes."""
        spellings = (f"self.{name}", f"cls.{name}")
        nodes = list(ast.walk(self.node))
        stores = [
            n for n in nodes if name_of(n) == name and type(getattr(n, "ctx", 0)) is ast.Store
        ]
        if len(stores) != 1 or any(altered_by(node) in spellings for node in nodes):
            return None
        for method in map(self.bindings.get, SET_UPS):
            if not isinstance(method, Function):
                continue
            for statement in method.body:
                if isinstance(statement, ast.Assign) and stores[0] in statement.targets:
                    return statement.value, Scope(method, self.module, self)
        return None

    def _look_up(self, name: str) -> Bound | None:
        if name not in self.bindings:
            return self.outer._look_up(name) if self.outer else None
        return (value, self) if (value := self.bindings[name]) else self.arguments.get(name)

    def _items(self, node: ast.AST, depth: int) -> list[Bound] | None:
        """Return a literal's items, or a dictionary's values."""
        node, scope = self.resolve(node)
        if depth > DEEPEST:
            return None
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return scope._spread(node.elts, depth + 1)
        if isinstance(node, ast.Dict):
            return [(value, scope) for value in node.values] if all(node.keys) else None
        if isinstance(node, ast.Call):
            name, arguments = name_of(node.func), node.args
            if name in ("values", "keys", "items") and isinstance(node.func, ast.Attribute):
                return scope._items(node.func.value, depth + 1)
            if name in ("list", "tuple") and arguments:
                return scope._items(arguments[0], depth + 1)
            if name == "dict" and not arguments and all(each.arg for each in node.keywords):
                return [(each.value, scope) for each in node.keywords]
        return None

    def _spread(self, nodes: list[ast.expr], depth: int) -> list[Bound] | None:
        found: list[Bound] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            items = (
                self._items(getattr(node, "value", node), depth) if is_starred else [(node, self)]
            )
            if items is None:
                return None
            found += items
        return found

    def _size_of_call(self, call: ast.Call, depth: int) -> int | None:
        name, arguments = name_of(call.func), self._spread(call.args, depth) or []
        sizes = [scope.size(node, depth) for node, scope in arguments]
        numbers = [scope._number(node) for node, scope in arguments]
        if name in ("range", "arange") and 0 < len(numbers) < 4 and None not in numbers:
            steps = [number or 0 for number in numbers]
            return len(range(*steps)) if 0 not in steps[2:] else None
        if not sizes or sizes[0] is None:
            return None
        if name in SAME_SIZE:
            return sizes[0]
        if name in ("combinations", "permutations"):
            taken = numbers[1] if numbers[1:] else sizes[0]
            return taken and (comb if name == "combinations" else perm)(sizes[0], taken)
        known = [size for size in sizes if size is not None]
        if name == "zip":
            return min(known)
        if len(known) < len(sizes) or name not in ("product", "chain"):
            return None
        repeats = [self._number(each.value) for each in call.keywords if each.arg == "repeat"]
        if name == "chain":
            return sum(known)
        return (
            None
            if None in repeats
            else int(prod(known) ** min(repeats[0] or 0 if repeats else 1, 64))
        )

    def _number(self, node: ast.AST) -> int | None:
        """Return the value of an integer constant, unless it is huge."""
        node, scope = self.resolve(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            number = scope._number(node.operand) if isinstance(node.operand, ast.Constant) else None
            return number and -number
        value = node.value if isinstance(node, ast.Constant) else None
        return value if isinstance(value, int) and abs(value) < 1 << 60 else None


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def own_nodes(top: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in `top`'s own scope, without entering nested scopes."""
    for node in ast.iter_child_nodes(top):
        yield node
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from own_nodes(node)


def bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.ClassDef | Function):
        yield node.name
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]


def altered_by(node: ast.AST) -> str | None:
    """Return the name of the container that the node visibly mutates."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return ast.unparse(node.func.value) if node.func.attr in ALTERING else None
    is_store = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
    return ast.unparse(node.value) if is_store else None  # type: ignore[attr-defined]


def name_of(node: ast.AST) -> str:
    return str(getattr(node, "attr", "") or getattr(node, "id", "") or getattr(node, "name", ""))
