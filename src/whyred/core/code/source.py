"""Find statements in a Python file, and work out how it would refer to other modules."""

import re
import sys
from functools import cached_property
from pathlib import PurePosixPath

import libcst as cst
from libcst import matchers
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider


class Source:
    def __init__(self, path: str, contents: bytes) -> None:
        self.path = path
        self.module = cst.parse_module(contents)  # It keeps the encoding and the line ends.
        self.positions = MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(
            PositionProvider
        )
        self.wanted: dict[str, str] = {}  # Imports that it lacks, by the name that each binds

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node).replace("\r\n", "\n").strip()

    def function_at(self, line: int) -> cst.FunctionDef | None:
        """Return the outermost function around the line, which is the test or the fixture."""
        functions = [n for n in self.positions if isinstance(n, cst.FunctionDef)]
        around = [f for f in functions if self._first_line(f) <= line <= self.positions[f].end.line]
        return min(around, key=self._first_line, default=None)

    def statement_at(self, line: int) -> cst.SimpleStatementLine | None:
        for node, span in self.positions.items():
            if (
                isinstance(node, cst.SimpleStatementLine)
                and span.start.line <= line <= span.end.line
            ):
                return node if len(node.body) == 1 else None
        return None

    def top_level_of(self, node: cst.CSTNode) -> cst.BaseStatement:
        line = self.positions[node].start.line
        return next(top for top in self.module.body if self.positions[top].end.line >= line)

    def is_module(self, dotted: str) -> bool:
        parts = PurePosixPath(self.path).with_suffix("").parts
        return parts[-len(dotted.split(".")) :] == tuple(dotted.split("."))

    def refer(self, module: str, path: str = "") -> str:
        """Return an expression for a path inside a module, noting any import that it needs."""
        if self.is_module(module):
            return path.removeprefix(".") or f"{self.refer('sys')}.modules[__name__]"
        full = module + path
        for dotted, name in sorted(self.imports.items(), key=lambda pair: -len(pair[0])):
            # `import unittest` does not load `unittest.mock`.
            is_loaded = len(dotted) >= len(module) or dotted not in sys.stdlib_module_names
            if is_loaded and re.match(rf"{re.escape(dotted)}\b", full):
                return name + full[len(dotted) :]
        package, _, name = module.rpartition(".")
        if package and name not in self.names:
            self.wanted[name] = f"from {package} import {name}"
            return name + path
        self.wanted[module] = f"import {module}"
        return full

    def quoted(self, literal: str) -> str:
        """Rewrite a string's `repr` with this file's kind of quotes."""
        is_plain = re.fullmatch(r"'[^'\"\\]*'", literal)
        return f'"{literal[1:-1]}"' if is_plain and self.prefers_double_quotes else literal

    @cached_property
    def imports(self) -> dict[str, str]:
        """Map the dotted target of each top-level import to the name that it binds."""
        found: dict[str, str] = {}
        lines = (line for line in self.module.body if isinstance(line, cst.SimpleStatementLine))
        for node in (small for line in lines for small in line.body):
            if isinstance(node, cst.Import):
                for alias in node.names:
                    dotted, top = alias.evaluated_name, alias.evaluated_name.partition(".")[0]
                    found |= (
                        {dotted: alias.evaluated_alias} if alias.evaluated_alias else {top: top}
                    )
            elif isinstance(node, cst.ImportFrom) and not isinstance(node.names, cst.ImportStar):
                above = (
                    PurePosixPath(self.path).parts[: -len(node.relative)] if node.relative else ()
                )
                named = get_full_name_for_node(node.module) if node.module else None
                package = ".".join(filter(None, (*above, named))).removeprefix("src.")
                for alias in node.names:
                    name = alias.evaluated_name
                    found[f"{package}.{name}"] = alias.evaluated_alias or name
        return found

    @cached_property
    def names(self) -> set[str]:
        return {node.value for node in self.positions if isinstance(node, cst.Name)}

    @cached_property
    def prefers_double_quotes(self) -> bool:
        quotes = [n.quote for n in self.positions if isinstance(n, cst.SimpleString)]
        return quotes.count('"') >= quotes.count("'")

    def _first_line(self, function: cst.FunctionDef) -> int:
        return self.positions[(*function.decorators, function)[0]].start.line


def is_import(statement: cst.CSTNode) -> bool:
    imports = matchers.SimpleStatementLine([matchers.Import() | matchers.ImportFrom()])
    return matchers.matches(statement, imports)


def import_group(code: str) -> int:
    """Return 0 for `__future__`, 1 for the standard library, 2 for pytest and 3 for the rest."""
    top = re.split(r"[\s.,]", code.split(None, 1)[1])[0]
    if top == "__future__":
        return 0
    return 1 if top in sys.stdlib_module_names else 2 if top == "pytest" else 3
