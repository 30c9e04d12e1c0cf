"""Find which names a block of code binds, and which it may read before binding them."""

import ast
from collections.abc import Iterable, Iterator

from whyred.performance.loops.scopes import Function, bound_by, own_nodes

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def bound_in(nodes: Iterable[ast.AST]) -> list[str]:
    """Return the names that the nodes bind in their own scope, in source order."""
    everything = (each for node in nodes for each in _in_scope(node))
    return list(dict.fromkeys(name for node in everything for name in bound_by(node)))


def free_names(node: ast.AST) -> list[ast.Name]:
    """Return the names that the node reads from an outer scope."""
    outer = {n for each in ast.walk(node) if isinstance(each, ast.Nonlocal) for n in each.names}
    own = {name for each in ast.walk(node) for name in bound_by(each)} - outer
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id not in own]


def read_early(statements: Iterable[ast.AST], bound: Iterable[str] = ()) -> list[ast.Name]:
    """Return each read that some path reaches before its name is bound."""
    found: list[ast.Name] = []
    _follow(statements, set(bound), found)
    return found


def after(statement: ast.AST, top: ast.AST) -> list[ast.stmt]:
    """Return the statements of `top` that may run after `statement`."""
    found: list[ast.stmt] = []
    for parent in reversed(ancestors(statement, top)):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(parent, field, None)
            if isinstance(block, list) and statement in block:
                found += block[block.index(statement) + 1 :]
                if isinstance(parent, ast.Try) and field != "finalbody":
                    found += parent.orelse if field == "body" else []
                    found += parent.finalbody
        statement = parent
    return found


def ancestors(node: ast.AST, top: ast.AST) -> list[ast.AST]:
    """Return the nodes around `node`, from `top` inward."""
    parents = {child: each for each in ast.walk(top) for child in ast.iter_child_nodes(each)}
    found: list[ast.AST] = []
    while node in parents:
        found.insert(0, node := parents[node])
    return found


def jumps(statements: Iterable[ast.AST]) -> Iterator[ast.Break | ast.Continue]:
    """Yield each `break` and `continue` that belongs to the loop around the statements."""
    for node in statements:
        if isinstance(node, ast.Break | ast.Continue):
            yield node
        elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
            yield from jumps(node.orelse)
        else:
            yield from jumps(ast.iter_child_nodes(node))


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, Function | ast.ClassDef):
        yield from own_nodes(node)


def _follow(nodes: Iterable[ast.AST], bound: set[str], found: list[ast.Name]) -> bool:
    """Add to `bound` what every path binds, and return whether any path reaches the end."""
    for node in nodes:
        if isinstance(node, Function | ast.ClassDef | ast.Lambda | Comprehension):
            found += [name for name in free_names(node) if name.id not in bound]
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            if node.id not in bound:
                found.append(node)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            if node.target.id not in bound:
                found.append(node.target)
            _follow([node.value], bound, found)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            _follow([node.value, *targets] if node.value else [], bound, found)
        elif branches := _branches(node, bound, found):
            ends = [known for path in branches if _follow(path, known := set(bound), found)]
            bound |= set.intersection(*ends) if ends else set()
            if not (_follow(getattr(node, "finalbody", []), bound, found) and ends):
                return False
        elif not _follow(ast.iter_child_nodes(node), bound, found):
            return False
        bound.update(bound_by(node))
        if isinstance(node, ast.Continue | ast.Break | ast.Return | ast.Raise):
            return False
    return True


def _branches(node: ast.AST, bound: set[str], found: list[ast.Name]) -> list[list[ast.AST]]:
    """Follow a compound statement's header, and return the paths through its body."""
    if isinstance(node, ast.If | ast.While):
        _follow([node.test], bound, found)
        return [[*node.body], [*node.orelse]]
    if isinstance(node, ast.For | ast.AsyncFor):
        _follow([node.iter], bound, found)
        return [[node.target, *node.body], [*node.orelse]]
    if isinstance(node, ast.Try):
        named = [[ast.alias(each.name or ""), each] for each in node.handlers]
        return [[*node.body, *node.orelse], *named]
    if isinstance(node, ast.Match):
        _follow([node.subject], bound, found)
        return [list[ast.AST]([case]) for case in node.cases] + [[]]
    return []
