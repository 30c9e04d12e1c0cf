"""Turn each level of a loop into parameters: its values themselves, or an index into them."""

import ast
import re
from dataclasses import dataclass, field

from whyred.performance.loops import flow
from whyred.performance.loops.finding import pattern_of
from whyred.performance.loops.independence import SplitLoop
from whyred.performance.loops.scopes import name_of
from whyred.performance.split.rewriting.hoisting import HoistedIterable, Moves, NotHoistable
from whyred.performance.split.rewriting.text import SourceText
from whyred.trials.model.splits import Refused

LONGEST_ID = 40
LISTING = ("range", "list", "tuple", "sorted", "items", "keys", "values", "split")


@dataclass
class Axis:
    names: list[str]  # The parameters' names
    code: str  # An iterable with an item for each case: a tuple, if there are several names
    is_iterator: bool = False
    ids: list[str] = field(default_factory=list)  # The cases' ids, if the parameter is an index
    is_index: bool = False


class Axes:
    """The parameters for all levels of a loop.

    `by_index` prefers indices, which leave the values to be made inside the test.
    """

    def __init__(
        self, site: SplitLoop, text: SourceText, *, by_index: bool, only_index: bool
    ) -> None:
        self.site, self.text = site, text
        self.all: list[Axis] = []
        self.moves = Moves()
        self.prologue: list[str] = []  # Statements that take the loop's place
        self.parameters: dict[str, str] = {}  # By the loop's name for each
        self.hoisted: list[tuple[ast.For, HoistedIterable]] = []
        for level, loop in enumerate(site.loops):
            if any(isinstance(n, ast.Attribute | ast.Subscript) for n in ast.walk(loop.target)):
                raise Refused("unsupported", loop.lineno, "The loop's target is not a variable.")
            size = None if site.is_in_helper else site.scope.size(loop.iter)
            try:
                hoisted = self._hoist(level, only_index)
                if size and (by_index or hoisted.calls):
                    raise NotHoistable
                self._add_values(loop, hoisted)
            except NotHoistable as why:
                if not size:
                    message = f"Its cases cannot be listed before the test runs: {why}."
                    raise Refused("computed", loop.lineno, message) from None
                self._add_index(loop, size)

    @property
    def names(self) -> list[str]:
        return [name for axis in self.all for name in axis.names]

    def merged(self) -> Axis:
        if len(self.all) == 1:
            return self.all[0]
        code = f"{self.text.refer('itertools', 'product')}({', '.join(a.code for a in self.all)})"
        if len(self.names) == len(self.all):
            return Axis(self.names, code, is_iterator=True)
        pattern = ", ".join(row(axis.names) for axis in self.all)
        return Axis(self.names, f"[{row(self.names)} for {pattern} in {code}]")

    def _hoist(self, level: int, only_index: bool) -> HoistedIterable:
        if only_index:
            raise NotHoistable("each changes its values, so a rerun would need new ones")
        hoisted = HoistedIterable(self.site, level, self.text, self.moves)
        if (hoisted.calls or hoisted.looks_up) and self._may_not_run():
            raise NotHoistable("the test can be skipped, and then their values may not exist")
        if hoisted.is_dependent and (hoisted.uses_class or len(self.hoisted) < level):
            raise NotHoistable("they depend on the outer loop")
        return hoisted

    def _may_not_run(self) -> bool:
        site = self.site
        around = [
            *flow.ancestors(site.loops[0], site.function),
            *(each for call in site.calls for each in flow.ancestors(call, site.test_function)),
        ]
        owner = site.test.owner.node if site.test.owner else None
        guards: list[ast.AST] = [
            *getattr(owner, "decorator_list", ()),
            *site.test_function.decorator_list,
        ]
        guards += [s for s in site.test_function.body if site.is_in_helper or s.lineno < site.line]
        for scope in filter(None, (site.test.module, site.test.owner)):
            guards += filter(None, [scope.bindings.get("pytestmark")])
        nodes = [node for guard in guards for node in ast.walk(guard)]
        return any(isinstance(node, ast.If | ast.Try) for node in around) or any(
            re.search("skip|require|need", name_of(node), re.I) for node in nodes
        )

    def _add_values(self, loop: ast.For, hoisted: HoistedIterable) -> None:
        self.moves.add(hoisted.moves)
        self.hoisted.append((loop, hoisted))
        own = flow.bound_in([loop.target])
        for name in own:
            self._add_parameter(name)
        values, _ = self.site.scope.resolve(loop.iter)
        if isinstance(values, ast.Set | ast.SetComp) or _called(values) in ("set", "frozenset"):
            hoisted.code = f"sorted({hoisted.code}, key=repr)"  # Each xdist worker must agree.
            values = ast.List([])
        levels = self.hoisted if hoisted.is_dependent else self.hoisted[-1:]
        names = flow.bound_in(each.target for each, _ in levels)
        parameters = [self.parameters[name] for name in names]
        if hoisted.is_dependent or ast.unparse(loop.target) != row(names):
            clauses = (f"for {pattern_of(each.target)} in {its.code}" for each, its in levels)
            axis = Axis(parameters, f"[{row(names)} {' '.join(clauses)}]")
        else:
            is_lazy = isinstance(values, ast.GeneratorExp) or _called(values) not in (
                None,
                *LISTING,
            )
            axis = Axis(parameters, hoisted.code, is_iterator=is_lazy)
        self.all = [axis] if hoisted.is_dependent else [*self.all, axis]

    def _add_parameter(self, name: str) -> None:
        site = self.site
        used = {name_of(node) for node in ast.walk(site.test_function)} if site.is_in_helper else ()
        arguments = {node.arg for node in ast.walk(site.test_function) if isinstance(node, ast.arg)}
        is_taken = name in used or name in arguments if site.is_in_helper else name in site.earlier
        if name not in self.parameters:
            is_free = not is_taken and name != "request"
            self.parameters[name] = name if is_free else self.text.new_name(f"{name}_case")
            self.prologue += [] if is_free else [f"{name} = {self.parameters[name]}"]

    def _add_index(self, loop: ast.For, size: int) -> None:
        own = {name_of(node) or getattr(node, "arg", "") for node in ast.walk(self.site.function)}
        ending = next(
            ending
            for ending in ("", *(f"_{number}" for number in range(2, len(own) + 9)))
            if {f"case{ending}", f"cases{ending}"}.isdisjoint([*own, *self.names])
        )
        index, cases = f"case{ending}", self.text.code(loop.iter)
        values, _ = self.site.scope.resolve(loop.iter)
        is_listed = isinstance(values, ast.List | ast.Tuple)
        if not (is_listed and isinstance(loop.iter, ast.Name | ast.Attribute)):
            is_set = isinstance(values, ast.Set)  # A set's order can differ from case to case.
            listed = (
                cases if is_listed else f"sorted({cases}, key=repr)" if is_set else f"list({cases})"
            )
            self.prologue.append(f"{(cases := f'cases{ending}')} = {listed}")
        self.prologue += [
            f"assert len({cases}) == {size}  # As many as the decorator has",
            f"{pattern_of(loop.target)} = {cases}[{index}]",
        ]
        ids = [_id(each) for each in getattr(values, "elts", ())] if is_listed else []
        ids = [] if isinstance(loop.iter, ast.Attribute) else ids  # A subclass may have others.
        are_usable = len(set(ids)) == size and all(0 < len(each) <= LONGEST_ID for each in ids)
        ids = ids if are_usable else []
        self.all.append(Axis([index], f"range({size})", ids=ids, is_index=True))


def row(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _called(node: ast.AST) -> str | None:
    return name_of(node.func) if isinstance(node, ast.Call) else None


def _id(node: ast.expr) -> str:
    return "-".join(re.findall(r"-?[\w.]+(?:(?<=\de)-\d+)?", ast.unparse(node), re.ASCII))
