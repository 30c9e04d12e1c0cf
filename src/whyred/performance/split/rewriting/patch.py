"""Build the patched file: decorators above the test, and the loop's body in the loop's place."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import libcst as cst

from whyred.core.code.edits import statements, with_parameter
from whyred.performance.loops import flow
from whyred.performance.loops.finding import decoded
from whyred.performance.loops.independence import SplitLoop
from whyred.performance.loops.scopes import Function, first_line, name_of
from whyred.performance.split.rewriting.axes import Axes, row
from whyred.performance.split.rewriting.dialects import DIALECTS, DialectInput, Parametrization
from whyred.performance.split.rewriting.hoisting import top_of
from whyred.performance.split.rewriting.text import Excerpt, SourceText, comments_in, indented
from whyred.trials.model.splits import Label, Refused

WIDTH = 88
_PAIRS: dict[Any, Any] = {cst.Equal: cst.NotEqual, cst.Is: cst.IsNot, cst.In: cst.NotIn}
OPPOSITES = _PAIRS | {other: one for one, other in _PAIRS.items()}
Span = tuple[int, int]  # The first line and the last
Transform = Callable[[Any], Any]


def rewrite(
    site: SplitLoop, text: SourceText, axes: Axes, dialect: str, labels: Collection[Label]
) -> bytes:
    owner = site.test.owner.node if site.test.owner else None
    request = DialectInput(axes, text, owner if isinstance(owner, ast.ClassDef) else None, labels)
    form = DIALECTS[dialect](request)
    test = _Editor(text, site.test_function, axes)
    test.on(test.definition, partial(_with_parameters, form, axes.names))
    if site.is_in_helper:
        helper = _Editor(text, site.function, axes)
        _pass_cases(site, axes, test, helper)
        helper.write()
    else:
        test.on(test.excerpt.find(site.loops[0], cst.For), partial(_unwrapped, site, axes))
    test.on(test.definition, partial(_wrapped, *_indents(site, text)))
    _add_definitions(site, text, axes, form)
    test.write(_decorators(site, text, axes, form))
    return _with_all_comments(site, text)


def _with_all_comments(site: SplitLoop, text: SourceText) -> bytes:
    """Return the patched file, with any comments that the rewrite dropped put above the test."""
    patched = text.result()
    lost = comments_in("".join(text.lines).encode(text.encoding)) - comments_in(patched)
    lines, _ = decoded(patched)
    line = first_line(_counterpart(site, site.test_function, patched)[0])
    indent = text.indent_at(site.test_function.lineno)
    lines[line - 1 : line - 1] = (f"{indent}{each}{text.newline}" for each in lost.elements())
    return "".join(lines).encode(text.encoding)


def span_of_body(site: SplitLoop, patched: bytes) -> Span:
    last = site.statements[-1] if site.is_in_helper else site.loops[0]
    node, block = _counterpart(site, last, patched)
    count = len(site.statements)
    if _needs_tail(site):  # What followed the first guard is now inside it.
        guards = (n for n, each in enumerate(site.statements, 1) if any(flow.jumps([each])))
        count = next(guards, count)
    return first_line(block[block.index(node) - count + 1]), node.end_lineno or 0


def _counterpart(site: SplitLoop, old: ast.stmt, patched: bytes) -> tuple[ast.stmt, list[ast.stmt]]:
    """Find the patched file's version of a statement, and its block.

    Positions count from the block's end, since earlier statements may have been removed.
    """
    node: Any = ast.parse(patched)
    for parent, child in pairwise([*flow.ancestors(old, site.test.module.node), old]):
        field, olds = next((f, v) for f, v in ast.iter_fields(parent) if child in _listed(v))
        block = news = getattr(node, field)
        if isinstance(child, ast.ClassDef | Function):
            olds, news = ([s for s in each if name_of(s) == child.name] for each in (olds, news))
        node = news[olds.index(child) - len(olds)]
    return node, block


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def check_continues(site: SplitLoop) -> None:
    """Refuse any `continue` but a plain guard if code follows the loop, as `return` skips that."""
    guards = [s.body[-1] for s in site.statements if isinstance(s, ast.If) and not s.orelse]
    for jump in flow.jumps(site.statements) if _needs_tail(site) else ():
        if jump not in guards:
            message = (
                "This `continue` cannot become `return`, which would skip what follows the loop."
            )
            raise Refused("unsupported", jump.lineno, message)


def _needs_tail(site: SplitLoop) -> bool:
    """Check if code that `return` would skip follows the loop. A `finally` block does not count."""
    blocks = [n.finalbody for n in ast.walk(site.function) if isinstance(n, ast.Try)]
    return not site.is_in_helper and any(all(s not in b for b in blocks) for s in site.tail)


class _Editor(cst.CSTTransformer):
    """Edits one function, starting with the removal of what was hoisted out of it."""

    def __init__(self, text: SourceText, function: Function, axes: Axes) -> None:
        self.text, self.function, self.excerpt = text, function, Excerpt(text, function)
        self.changes: dict[cst.CSTNode, list[Transform]] = defaultdict(list)
        self.definition = next(n for n in self.excerpt.positions if _is_definition(n, function))
        parents = {c: node for node in ast.walk(function) for c in ast.iter_child_nodes(node)}
        for statement in filter(parents.get, axes.moves.removed):
            self.on(self.excerpt.find(statement, cst.SimpleStatementLine), _removed)
        for value, (name, _) in axes.moves.constants.items():
            if (parent := parents.get(value)) and parent not in axes.moves.removed:
                self._use_constant(cst.Name(name), value, parents.get(parent), parent)
        self.on(self.definition, _without_opening_gap if axes.moves.removed else lambda f: f)

    def on(self, node: cst.CSTNode, change: Transform) -> None:
        self.changes[node].append(change)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        for change in self.changes.get(original_node, ()):
            updated_node = change(updated_node)
        return updated_node

    def write(self, decorators: str = "") -> None:
        lines = self.excerpt.write(self)
        kinds = [name_of(each) for each in self.function.decorator_list[:1]]
        place = int(kinds in (["staticmethod"], ["classmethod"]))
        lines.insert(place, decorators.replace("\n", self.text.newline))
        self.text.replace(self.excerpt.first, self.excerpt.last, "".join(lines))

    def _use_constant(
        self, name: cst.Name, value: ast.expr, outer: ast.AST | None, parent: ast.AST
    ) -> None:
        """Replace a value with the name of the constant that now holds it."""
        find: Any = self.excerpt.find
        call = outer if isinstance(parent, ast.keyword) else parent
        if isinstance(call, ast.Call):
            given: list[Any] = [*call.args, *call.keywords]
            given.sort(key=lambda each: (each.lineno, each.col_offset))
            place = given.index(parent if isinstance(parent, ast.keyword) else value)
            self.on(find(call, cst.Call).args[place].value, lambda _: name)
        elif isinstance(parent, ast.For):
            self.on(find(parent, cst.For).iter, lambda _: name)
        else:
            self.on(find(parent, cst.SimpleStatementLine).body[0].value, lambda _: name)


def _is_definition(node: cst.CSTNode, function: Function) -> bool:
    return isinstance(node, cst.FunctionDef) and node.name.value == function.name


def _removed(line: cst.SimpleStatementLine) -> Any:
    return line.with_changes(body=line.body[1:]) if line.body[1:] else cst.RemoveFromParent()


def _without_opening_gap(function: cst.FunctionDef) -> cst.FunctionDef:
    first: Any = function.body.body[0]
    lines = list(getattr(first, "leading_lines", ()))
    while lines and not lines[0].comment:
        lines.pop(0)
    return function.with_deep_changes(first, leading_lines=lines)


def _with_parameters(
    form: Parametrization, names: list[str], function: cst.FunctionDef
) -> cst.FunctionDef:
    for place, name in enumerate(form.leading or names, 1):
        new = cst.Param(cst.Name(name))
        function = with_parameter(function, new, place if form.leading else None)
    return function


def _wrapped(indent: str, step: str, function: cst.FunctionDef) -> cst.FunctionDef:
    """Wrap the function's signature if it no longer fits on one line."""
    code = cst.Module([]).code_for_node(function.params)
    if len(f"{indent}def {function.name.value}({code}):") <= WIDTH or "\n" in code:
        return function
    if len(indent + step + code) > WIDTH:
        parts = (each for each in function.params.children if not isinstance(each, cst.Comma))
        bare = (each.with_changes(comma=cst.MaybeSentinel.DEFAULT) for each in parts)
        code = f"\n{step}".join(f"{cst.Module([]).code_for_node(b).rstrip(', ')}," for b in bare)
    model: Any = cst.parse_statement(f"def _(\n{step}{code}\n): pass")
    return function.with_changes(
        params=model.params, whitespace_before_params=model.whitespace_before_params
    )


def _unwrapped(site: SplitLoop, axes: Axes, loop: cst.For) -> cst.FlattenSentinel[Any]:
    levels: list[Any] = [loop]
    while len(levels) < len(site.loops) + bool(site.subtest):
        levels.append(levels[-1].body.body[0])
    above: list[cst.EmptyLine] = []
    for level in levels:
        above += level.leading_lines
        if comment := level.body.header.comment:
            above.append(cst.EmptyLine(comment=comment))
    for title in ast.walk(site.subtest.items[0]) if site.subtest else ():
        if isinstance(title, ast.Constant) and " " in str(title.value).strip():
            above.append(
                cst.EmptyLine(comment=cst.Comment(f"# {' '.join(str(title.value).split())}"))
            )
    body = list(levels[-1].body.body)
    body = _guarded(body) if _needs_tail(site) else [s.visit(_ContinueToReturn()) for s in body]
    body = [*statements("\n".join(axes.prologue)), *body]
    body[0] = body[0].with_changes(leading_lines=[*above, *body[0].leading_lines])
    below = [line for level in reversed(levels) for line in level.body.footer]
    return cst.FlattenSentinel([*body, *below])


class _ContinueToReturn(cst.CSTTransformer):
    def visit_For(self, _: cst.For) -> bool:
        return False

    def visit_While(self, _: cst.While) -> bool:
        return False

    def leave_Continue(self, node: cst.Continue, _: cst.Continue) -> cst.Return:
        return cst.Return(semicolon=node.semicolon)


def _guarded(body: list[Any]) -> list[Any]:
    """Move what follows `if …: continue` under the opposite condition."""
    for index, guard in enumerate(body):
        block = getattr(guard, "body", None) if isinstance(guard, cst.If) else None
        line: Any = block.body[-1] if isinstance(block, cst.IndentedBlock) else block
        if not (block and isinstance(getattr(line, "body", None), Sequence)):
            continue
        if isinstance(line.body[-1], cst.Continue):
            rest = cst.IndentedBlock(_guarded(body[index + 1 :]))
            if len(block.body) == len(line.body) == 1 and not getattr(line, "leading_lines", ()):
                rest = rest.with_changes(header=line.trailing_whitespace)
                return [*body[:index], guard.with_changes(test=_negated(guard.test), body=rest)]
            guard = guard.deep_replace(line.body[-1], cst.Pass())
            return [*body[:index], guard.with_changes(orelse=cst.Else(rest))]
    return body


def _negated(test: cst.BaseExpression) -> cst.BaseExpression:
    if (
        isinstance(test, cst.UnaryOperation)
        and isinstance(test.operator, cst.Not)
        and not test.lpar
    ):
        return test.expression
    match test:
        case cst.Comparison(comparisons=[only]) if type(only.operator) in OPPOSITES:
            return test.with_deep_changes(only, operator=OPPOSITES[type(only.operator)]())
    return cst.UnaryOperation(cst.Not(), _grouped(test))


def _grouped(node: cst.BaseExpression) -> cst.BaseExpression:
    is_loose = cst.BooleanOperation | cst.Comparison | cst.IfExp | cst.NamedExpr | cst.Tuple
    if node.lpar or not isinstance(node, is_loose):
        return node
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def _pass_cases(site: SplitLoop, axes: Axes, test: _Editor, helper: _Editor) -> None:
    """Give the helper an optional argument for its cases, so that other callers need no change."""
    call = site.calls[0]
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    used = {name_of(node) or getattr(node, "arg", "") for node in ast.walk(site.function)}
    for loop in site.loops:
        names = flow.bound_in([loop.target])
        is_free = len(site.loops) == 1 and "cases" not in used
        option = cst.Name("cases" if is_free else test.text.new_name(f"{names[0]}_cases"))

        def restrict(node: cst.For, option: cst.Name = option) -> cst.For:
            return node.with_changes(
                iter=cst.BooleanOperation(option, cst.Or(), _grouped(node.iter))
            )

        helper.on(helper.excerpt.find(loop, cst.For), restrict)
        parameter = cst.Param(option, default=cst.Name("None"))
        helper.on(
            helper.definition, partial(with_parameter, new=parameter.with_changes(equal=tight))
        )
        case = cst.parse_expression(f"[{_case(loop.target, axes)}]")
        argument = cst.Arg(case, option, tight)
        room, step = WIDTH - (call.end_col_offset or 0), _indents(site, test.text)[1]
        test.on(test.excerpt.find(call, cst.Call), partial(_with_argument, argument, room, step))


def _case(target: ast.expr, axes: Axes) -> str:
    """Return code for the item that the helper's loop would have unpacked."""
    if isinstance(target, ast.Starred):
        return f"*{_case(target.value, axes)}"
    if isinstance(target, ast.Tuple | ast.List):
        parts = [_case(each, axes) for each in target.elts]
        return row(parts) if parts[1:] else f"({parts[0]},)"
    return axes.parameters[name_of(target)]


def _with_argument(argument: cst.Arg, room: int, step: str, call: cst.Call) -> cst.BaseExpression:
    """Add an argument, and wrap the call if that needs more than `room` columns."""
    code, given = cst.Module([]).code_for_node, list(call.args)
    if given and isinstance(given[-1].comma, cst.Comma):  # The arguments are one to a line.
        argument = argument.with_changes(comma=given[-1].comma)
        comma = cst.Comma(whitespace_after=call.whitespace_before_args)
        given[-1] = given[-1].with_changes(comma=comma)
    elif len(code(argument)) > room and "\n" not in code(call):
        lines = (f"\n{step}{code(each).rstrip(', ')}," for each in (*given, argument))
        model: Any = cst.parse_statement(f"{code(call.func)}({''.join(lines)}\n)")
        return call.with_changes(
            args=model.body[0].value.args,
            whitespace_before_args=model.body[0].value.whitespace_before_args,
        )
    return call.with_changes(args=[*given, argument])


def _add_definitions(site: SplitLoop, text: SourceText, axes: Axes, form: Parametrization) -> None:
    constants = "".join(f"{name} = {code}\n" for name, code in axes.moves.constants.values())
    comments = "".join(f"{line}\n" for line in axes.moves.comments) if constants else ""
    classes = [node for node in text.module.body if isinstance(node, ast.ClassDef)]
    top = top_of(site)
    if any(value in ast.walk(site.function) for value in axes.moves.constants):
        top = min(top, top_of(site, site.function), key=first_line)
    # The definition goes above all classes, so that a later split in any of them can use it.
    for code, place in ((form.definition, [*classes, top][0]), (comments + constants, top)):
        if code:
            text.insert(text.comments_above(first_line(place)), f"{code}\n\n")


def _indents(site: SplitLoop, text: SourceText) -> tuple[str, str]:
    """Return the test's indentation, and the file's indentation step."""
    indent = text.indent_at(site.test_function.lineno)
    return indent, text.indent_at(site.test_function.body[0].lineno).removeprefix(indent) or "    "


def _decorators(site: SplitLoop, text: SourceText, axes: Axes, form: Parametrization) -> str:
    indent, step = _indents(site, text)
    lines = [] if axes.moves.constants else list(axes.moves.comments)
    for function, arguments in form.calls:
        is_generator = "\nfor " in arguments[0]
        flat = (
            f"{function}({', '.join(arguments).replace(chr(10) + 'for ', ' for ', is_generator)})"
        )
        if "\n" in flat or len(indent + flat) >= WIDTH:
            comma = "" if is_generator else ","
            parts = (f"\n{step}{indented(each, step)}{comma}" for each in arguments)
            flat = f"{function}({''.join(parts)}\n)"
        lines.append(f"@{indented(flat, indent)}")
    return "".join(f"{indent}{line}\n" for line in lines)
