"""Find a test's loops in its source, count their cases without running them, and mark them."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from whyred.performance.loops.scopes import Function, Scope

HELPER_DEPTH = 2
MARK = "__whyred_loop__"  # See `probe/recording/loops.py`.


@dataclass(frozen=True)
class LoopNest:
    """A loop and those directly inside it, in a test or in a helper that the test calls."""

    loops: tuple[ast.For, ...]
    scope: Scope

    @property
    def line(self) -> int:
        return self.loops[0].lineno

    @property
    def header(self) -> str:
        """The outer loop's header, shortened to one line."""
        loop = self.loops[0]
        target = textwrap.shorten(pattern_of(loop.target), 40, placeholder=" ...")
        return (
            f"for {target} in {textwrap.shorten(ast.unparse(loop.iter), 50, placeholder=' ...')}:"
        )

    @property
    def cases(self) -> int | None:
        """The number of cases, over as many outer levels as the source lets us count."""
        total = None
        for loop in self.loops:
            if (size := self.scope.size(loop.iter)) is None:
                break
            total = size * (1 if total is None else total)
        return total


def nests(test: Scope | None) -> list[LoopNest]:
    return list({nest.line: nest for nest in _nests(test, HELPER_DEPTH)}.values()) if test else []


def pattern_of(target: ast.expr) -> str:
    code = ast.unparse(target)
    return code[1:-1] if isinstance(target, ast.Tuple) and target.elts[1:] else code


def marked(source: bytes, found: list[LoopNest]) -> bytes:
    """Wrap each loop's iterable in a call to the probe. Every line keeps its number."""
    insertions = []
    for nest in found:
        for level, loop in enumerate(nest.loops):
            values, call = loop.iter, f"{MARK}({nest.line}, {level}, {len(nest.loops)}, ("
            insertions.append((values.lineno, values.col_offset, call))
            insertions.append((values.end_lineno or 0, values.end_col_offset or 0, "))"))
    lines, encoding = decoded(source)
    for number, column, text in sorted(insertions, reverse=True):
        line = lines[number - 1].encode()  # Columns count UTF-8 bytes.
        lines[number - 1] = f"{line[:column].decode()} {text}{line[column:].decode()}"
    return "".join(lines).encode(encoding)


def decoded(source: bytes) -> tuple[list[str], str]:
    from tokenize import detect_encoding

    raw = source.splitlines(keepends=True)
    encoding, _ = detect_encoding(iter(raw).__next__)
    return [line.decode(encoding) for line in raw], encoding


def _nests(scope: Scope, depth: int) -> Iterator[LoopNest]:
    assert isinstance(scope.node, Function)
    for node in _outside_loops(scope.node.body):
        if isinstance(node, ast.For):
            yield LoopNest(tuple(_chain(node)), scope)
        elif isinstance(node, ast.Call) and depth and (helper := scope.of_call(node)):
            yield from _nests(helper, depth - 1)


def _outside_loops(nodes: list[ast.stmt] | list[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, ast.For | ast.While | Function | ast.ClassDef | ast.Lambda):
            yield from _outside_loops(list(ast.iter_child_nodes(node)))


def _chain(loop: ast.For) -> Iterator[ast.For]:
    yield loop
    if len(loop.body) == 1 and isinstance(inner := loop.body[0], ast.For):
        yield from _chain(inner)
