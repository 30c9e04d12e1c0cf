"""Edit a test file as lines. libcst takes seconds on a large file, so it only gets excerpts."""

import ast
import re
import tokenize
from collections import Counter
from collections.abc import Iterable, Mapping

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from whyred.core.code.edits import with_import
from whyred.performance.loops.finding import decoded
from whyred.performance.loops.scopes import Function, first_line, own_nodes

Import = ast.Import | ast.ImportFrom


class SourceText:
    """A file's lines. Edits use the original line numbers, and `result` applies them together."""

    def __init__(self, source: bytes, module: ast.AST, test_line: int) -> None:
        assert isinstance(module, ast.Module)
        self.lines, self.encoding = decoded(source)
        self.module, self.test_line = module, test_line
        self.newline = "\r\n" if self.lines[0].endswith("\r\n") else "\n"
        self.splices: list[tuple[int, int, str]] = []
        self.wanted: dict[str, None] = {}  # Import statements
        words = [word for line in self.lines for word in re.findall(r"\w+", line)]
        self.taken = set(words)
        quotes = [sum(line.count(quote) for line in self.lines) for quote in "\"'"]
        self.quote = '"' if quotes[0] >= quotes[1] else "'"

    def code(self, node: ast.expr, replaced: Mapping[ast.expr, str] = {}) -> str:
        """Return an expression's source, indented as if it began its statement's line."""
        lines = self.lines[node.lineno - 1 : node.end_lineno]
        starts = [sum(len(each.encode()) for each in lines[:n]) for n in range(len(lines))]

        def span(each: ast.expr) -> tuple[int, int]:
            end = starts[(each.end_lineno or 0) - node.lineno] + (each.end_col_offset or 0)
            return starts[each.lineno - node.lineno] + each.col_offset, end

        raw, (start, end) = "".join(lines).encode(), span(node)
        for old in sorted(replaced, key=span, reverse=True):
            (a, b), new = span(old), indented(replaced[old], self.indent_at(old.lineno)).encode()
            raw, end = raw[:a] + new + raw[b:], end + len(new) - (b - a)
        text = raw[start:end].decode().replace("\r\n", "\n")
        if isinstance(node, ast.Tuple) and not _is_enclosed(text):
            text = f"[{text}]"
        elif not _parses(text):
            text = f"({text})"  # It spans lines within brackets that are not its own.
        return _laid_out(text, self.indent_at(node.lineno))

    def indent_at(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def comments_above(self, line: int) -> int:
        """Return where the comments directly above that line begin, or the line if it has none."""
        while line > 1 and re.match(r"\s*#(?!!|.*coding[:=])", self.lines[line - 2]):
            line -= 1
        return line

    def new_name(self, *candidates: str) -> str:
        numbered = (f"{candidates[-1]}_{number}" for number in range(2, len(self.taken) + 3))
        name = next(name for name in (*candidates, *numbered) if name not in self.taken)
        self.taken.add(name)
        return name

    def quoted(self, text: str) -> str:
        return f"{self.quote}{text}{self.quote}"

    def refer(self, module: str, name: str = "", *, by_name: bool = False) -> str:
        """Return an expression for a module's member, adding an import if the file lacks one."""
        full = f"{module}.{name}".rstrip(".")
        for dotted, alias in sorted(self.imports().items(), key=lambda pair: -len(pair[0])):
            if len(dotted) >= len(module) and f"{full}.".startswith(f"{dotted}."):
                return alias + full[len(dotted) :]
        self.wanted[f"from {module} import {name}" if by_name else f"import {module}"] = None
        return name if by_name else full

    def imports(self) -> dict[str, str]:
        """Map each dotted name imported above the test to its local name."""
        found = {}
        for node in (each for each in self.module.body if each.lineno < self.test_line):
            for alias in node.names if isinstance(node, Import) else ():
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found[package + alias.name] = alias.asname or alias.name
        return found

    def replace(self, first: int, last: int, text: str) -> None:
        self.splices.append((first - 1, last, text))

    def insert(self, before: int, text: str) -> None:
        self.replace(before, before - 1, text.replace("\n", self.newline))

    def result(self) -> bytes:
        lines = list(self.lines)
        is_ended = lines[-1].endswith(("\n", "\r"))
        lines[-1] += "" if is_ended else self.newline
        splices = [*self._imports_added(), *self.splices]
        for start, end, text in sorted(splices, key=lambda splice: splice[:2])[::-1]:
            lines[start:end] = [text]
        whole = "".join(lines)
        return (whole if is_ended else whole.removesuffix(self.newline)).encode(self.encoding)

    def _imports_added(self) -> Iterable[tuple[int, int, str]]:
        body, end = self.module.body, 0
        for index, node in enumerate(body):
            if not (isinstance(node, Import) or (not index and ast.get_docstring(self.module))):
                break
            end = node.end_lineno or 0
        if not end:  # Imports go below any comments that open the file.
            end = self.comments_above(first_line(body[0])) - 1
        if not self.wanted:
            return []
        header = cst.parse_module("".join(self.lines[:end]) or self.newline)
        header = header if end else header.with_changes(header=[])
        for statement in _merged(self.wanted):
            header = with_import(header, statement)
        gap = self.newline * (2 if self.lines[end].strip() else 0)
        return [(0, end, header.code.lstrip("\r\n") + gap)]


class Excerpt:
    """One function of the file, parsed with libcst."""

    def __init__(self, text: SourceText, function: Function) -> None:
        self.text, self.first, self.last = text, first_line(function), function.end_lineno or 0
        deeper = re.compile(rf"{text.indent_at(self.first)}[ \t]+#")
        while self.last < len(text.lines) and deeper.match(text.lines[self.last]):
            self.last += 1
        self.opening = f"if 1:{text.newline}" if function.col_offset else ""
        code = "".join(text.lines[self.first - 1 : self.last]).rstrip("\r\n") + text.newline
        self.module = cst.parse_module(self.opening + code)
        wrapper = MetadataWrapper(self.module, unsafe_skip_copy=True)
        self.positions = wrapper.resolve(PositionProvider)

    def find(self, node: ast.stmt | ast.Call, kind: type[cst.CSTNode]) -> cst.CSTNode:
        """Return the libcst node for an `ast` node."""
        column = len(self.text.lines[node.lineno - 1].encode()[: node.col_offset].decode())
        start = node.lineno - self.first + 1 + bool(self.opening), column
        return next(
            each
            for each, span in self.positions.items()
            if isinstance(each, kind) and (span.start.line, span.start.column) == start
        )

    def write(self, transformer: cst.CSTTransformer) -> list[str]:
        return self.module.visit(transformer).code.removeprefix(self.opening).splitlines(True)


def with_bodies_on_own_lines(
    source: bytes, functions: Iterable[ast.AST]
) -> tuple[bytes, list[int]]:
    """Break up lines like `for x in xs: f(x)`, whose header and body tracing cannot tell apart.

    Return the new source, and the numbers of the lines that were broken.
    """
    lines, encoding = decoded(source)
    blocks = {n for f in functions for n in own_nodes(f) if isinstance(n, ast.For | ast.With)}
    broken = []
    for block in blocks:
        line, raw = block.body[0].lineno, lines[block.body[0].lineno - 1].encode()
        head, rest = (raw[: block.body[0].col_offset].decode(), raw[block.body[0].col_offset :])
        if head.strip():
            indent = re.findall(r"^[ \t]*", lines[block.lineno - 1])[0]
            ending, step = "\r\n" if b"\r\n" in rest else "\n", "\t" if "\t" in indent else "    "
            lines[line - 1] = f"{head.rstrip()}{ending}{indent}{step}{rest.decode()}"
            broken.append(line)
    return "".join(lines).encode(encoding), sorted(broken)


def comments_in(source: bytes) -> Counter[str]:
    tokens = tokenize.tokenize(iter(source.splitlines(keepends=True)).__next__)
    return Counter(token.string.strip() for token in tokens if token.type == tokenize.COMMENT)


def indented(code: str, indent: str) -> str:
    """Indent an expression's continuation lines, unless that would change a string."""
    return _if_same(code, re.sub(r"\n(?=.)", f"\n{indent}", code))


def _laid_out(code: str, indent: str) -> str:
    """Give continuation lines a hanging indent, since a move would spoil their alignment."""
    first, *rest = code.split("\n")
    if rest and code[0] in "[({" and first[1:].strip() and _is_enclosed(code):
        margin = min(len(line) - len(line.lstrip()) for line in rest if line.strip())
        lines = [first[1:].strip(), *(line[margin:] for line in rest)]
        inner = "\n".join(f"    {line}".rstrip() for line in lines)[:-1].rstrip()
        return _if_same(code, f"{code[0]}\n{inner}\n{code[-1]}")
    if rest and not first.rstrip().endswith(("[", "(", "{")):
        margin = min(len(line) - len(line.lstrip()) for line in rest if line.strip())
        return _if_same(code, "\n".join([first, *(f"    {x[margin:]}".rstrip() for x in rest)]))
    if rest and not rest[-1].strip(" \t)]}"):  # Its closing bracket shows its indentation.
        indent = rest[-1].rstrip(")]}")
    return _if_same(code, "\n".join([first, *(line.removeprefix(indent) for line in rest)]))


def _if_same(old: str, new: str) -> str:
    trees = [ast.dump(ast.parse(f"({each}\n)")) for each in (old, new) if _parses(f"({each}\n)")]
    return new if trees[1:] == trees[:1] else old


def _parses(code: str) -> bool:
    try:
        ast.parse(code, mode="eval")
    except SyntaxError:
        return False
    return True


def _is_enclosed(code: str) -> bool:
    """Check if its first and last characters are one pair of brackets."""
    other_pair = f"[{code[1:-1]}]" if code[0] == "(" else f"({code[1:-1]})"
    return code[0] + code[-1] in ("()", "[]", "{}") and (code[0] == "{" or _parses(other_pair))


def _merged(statements: Iterable[str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for statement in statements:
        head, _, name = statement.rpartition(" ") if "from " in statement else (statement, "", "")
        names.setdefault(head, []).append(name)
    return [f"{head} {', '.join(sorted(each))}".strip() for head, each in names.items()]
