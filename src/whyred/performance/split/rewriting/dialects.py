"""Write the decorators that parametrize a test, for pytest or for a unittest library."""

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from whyred.performance.loops.scopes import name_of
from whyred.performance.split.rewriting.axes import Axes, Axis, row
from whyred.performance.split.rewriting.text import SourceText
from whyred.trials.model.splits import Label

TORCH = "torch.testing._internal.common_utils"
USAGE_PATTERNS = {  # What shows that a file uses each dialect
    "torch": re.compile(rf"{re.escape(TORCH)}\b".encode()),
    "absl": re.compile(rb"from absl\.testing import [^\n]*\b(parameterized|absltest)\b"),
    "parameterized": re.compile(rb"^\s*(from|import) parameterized\b", re.M),
}
FOR_EACH = '''\
class for_each:
    """Replaces a test method with one for each case, named after that case's values."""

    def __init__(self, names, cases):
        names = names.split(", ")
        self.cases = [dict(zip(names, case if names[1:] else [case])) for case in cases]

    def __call__(self, method):
        if isinstance(method, for_each):
            self.cases = [{**old, **new} for old in method.cases for new in self.cases]
            method = method.method
        self.method = method
        return self

    def __set_name__(self, owner, name):
        delattr(owner, name)
        for number, case in enumerate(self.cases):
            label = name
            for key, value in case.items():
                is_simple = value is None or isinstance(value, (str, int, float))
                label += f"_{key}_{value!s:.30}" if is_simple else f"_{key}{number}"
            label = "".join(letter if letter.isalnum() else "_" for letter in label)
            label += f"_{number}" if hasattr(owner, label) else ""
            setattr(owner, label, self.bind(case))

    def bind(self, case):
        def test(*args, **kwargs):
            return self.method(*args, **kwargs, **case)

        async def async_test(*args, **kwargs):
            return await test(*args, **kwargs)

        is_async = <inspect.iscoroutinefunction>(self.method)
        return <functools.wraps>(self.method)(async_test if is_async else test)
'''


@dataclass
class Parametrization:
    calls: list[tuple[str, list[str]]]  # Each decorator's function and arguments, topmost first
    leading: list[str] | None = None  # The parameters, if they are passed by position
    definition: str = ""  # Code that the file needs for these decorators


@dataclass
class DialectInput:
    axes: Axes
    text: SourceText
    owner: ast.ClassDef | None
    labels: Collection[Label]

    def arguments(self, axis: Axis, *, listed: bool = True) -> list[str]:
        code = f"list({axis.code})" if listed and axis.is_iterator else axis.code
        return [self.text.quoted(", ".join(axis.names)), code]


def _pytest(request: DialectInput) -> Parametrization:
    text, labels = request.text, set(request.labels)
    ids = []
    if "text" in labels and labels <= {"pytest", "text"}:
        ids = ["ids=str"]
    elif "long" in labels:
        ids = ["ids=lambda value: value[:30] if isinstance(value, (str, bytes)) else None"]
    calls = []
    for axis in reversed(request.axes.all):  # The lowest decorator is the outer loop.
        own = [f"ids=[{', '.join(map(text.quoted, axis.ids))}]"] if axis.ids else []
        is_numbers = axis.is_index or axis.code.startswith("range(")
        arguments = [*request.arguments(axis), *(own if is_numbers else ids)]
        calls.append((text.refer("pytest", "mark.parametrize"), arguments))
    return Parametrization(calls)


def _torch(request: DialectInput) -> Parametrization:
    text, owner = request.text, request.owner
    assert owner
    function = text.refer(TORCH, "parametrize", by_name=True)
    calls = [n for n in ast.walk(text.module) if isinstance(n, ast.Call) and n.args]
    done = [call.func for call in calls if name_of(call.args[0]) == owner.name]
    if not any(name_of(each).startswith("instantiate_") for each in done + owner.decorator_list):
        instantiate = text.refer(TORCH, "instantiate_parametrized_tests", by_name=True)
        indent = text.indent_at(owner.lineno)
        text.insert((owner.end_lineno or 0) + 1, f"\n\n{indent}{instantiate}({owner.name})\n")
    return Parametrization([(function, request.arguments(axis)) for axis in request.axes.all])


def _absl(request: DialectInput) -> Parametrization:
    text, owner = request.text, request.owner
    assert owner
    module = text.refer("absl.testing", "parameterized", by_name=True)
    for base in owner.bases:  # Its metaclass is what makes the cases.
        old, line = ast.unparse(base), text.lines[base.lineno - 1]
        if old in ("absltest.TestCase", "unittest.TestCase", "TestCase"):
            text.replace(base.lineno, base.lineno, line.replace(f"({old}", f"({module}.TestCase"))
    return Parametrization(
        [(f"{module}.named_parameters", [_named_rows(request)])], request.axes.names
    )


def _parameterized(request: DialectInput) -> Parametrization:
    expand = request.text.refer("parameterized", "parameterized", by_name=True) + ".expand"
    return Parametrization([(expand, [_named_rows(request)])], ["_name", *request.axes.names])


def _named_rows(request: DialectInput) -> str:
    axis = request.axes.merged()
    names, pattern, code = ", ".join(axis.names), row(axis.names).strip("()"), axis.code
    label = "_".join(f"{name}_{{{name}}}" for name in axis.names)
    if set(request.labels) - {"pytest"}:
        number = request.text.new_name("number", "case_number")
        label, pattern, code = f"{{{number}}}", f"{number}, {row(axis.names)}", f"enumerate({code})"
    return f"(f{request.text.quoted(label)}, {names})\nfor {pattern} in {code}"


def _plain(request: DialectInput) -> Parametrization:
    text = request.text
    form = Parametrization([("for_each", request.arguments(request.axes.merged(), listed=False))])
    if not any(name_of(node) == "for_each" for node in text.module.body):
        form.definition = re.sub(r"<(\w+)\.(\w+)>", lambda m: text.refer(m[1], m[2]), FOR_EACH)
    return form


DIALECTS: dict[str, Callable[[DialectInput], Parametrization]] = {
    "pytest": _pytest,
    "torch": _torch,
    "absl": _absl,
    "parameterized": _parameterized,
    "plain": _plain,
}
