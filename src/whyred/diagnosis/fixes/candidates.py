"""List the patches worth trying for an order dependence, the best first."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import libcst as cst
from libcst import matchers as m
from msgspec.structs import replace

from whyred.core.code.edits import Edit, apply
from whyred.core.code.patching import diff_of, is_exact
from whyred.core.ids import Order
from whyred.diagnosis.fixes import (
    covering,
    culprit,
    databases,
    imports,
    opposites,
    origins,
    restorers,
    victim,
)
from whyred.diagnosis.fixes.problem import Problem, Proposal, is_direct
from whyred.diagnosis.fixes.target import PatchTarget
from whyred.trials.model.state import Definition, Leak

CHEAP_FIXTURE = 0.01  # Seconds of set-up that every test can afford to repeat
Leaks = tuple[Leak, ...]
Proposer = Callable[[], Iterable[Proposal]]
# The file does not parse, or a name cannot be written as code.
UNWRITABLE = (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, OSError, UnicodeError)


class Candidate(NamedTuple):
    path: str
    contents: bytes
    notes: tuple[str, ...] = ()
    resets: bool = False  # It may remove more than the culprit added.
    variants: Callable[[], Iterable["Candidate"]] = tuple
    lenders: Order = ()  # The tests whose statements it has taken


def for_polluted(problem: Problem) -> Iterator[Candidate]:
    # Undoing any one culprit is a fix. They go in order, as later leaks may follow from earlier.
    groups = [tuple(group) for _, group in groupby(problem.leaks, lambda leak: leak.culprit)]
    proposers = [each for leaks in groups for each in _for_leaks(problem, leaks)]
    proposers += [partial(_guesses, problem)] if not groups else []
    return _candidates(problem, [*proposers, partial(victim.shielding, problem)])


def for_brittle(problem: Problem) -> Iterator[Candidate]:
    return _candidates(problem, [partial(victim.supplying, problem)])


def from_cleaner(problem: Problem) -> Iterator[Candidate]:
    """`problem` has a test that cleans up in the place of the culprits."""
    return _candidates(problem, [partial(victim.cleaning, problem)])


def _for_leaks(problem: Problem, leaks: Leaks) -> list[Proposer]:
    """SQLite's rows can also be undone with their whole file, which is best if that is new."""
    if not ("::" in leaks[0].culprit and databases.is_about_data(leaks)):
        return _at_the_culprit(problem, leaks)
    own: list[Proposer] = [lambda: databases.proposals(problem, _sites(problem, leaks), leaks)]
    if not (whole := leaks[0].change.whole):
        return own + _at_the_culprit(problem, leaks)
    of_file = _at_the_culprit(problem, (replace(leaks[0], change=whole),))
    return of_file + own if whole.was_absent else own + of_file


def _at_the_culprit(problem: Problem, leaks: Leaks) -> list[Proposer]:
    steps: list[Callable[[Problem, Leaks], Iterable[Proposal]]] = [origins.proposals]
    if "::" not in leaks[0].culprit:
        steps.append(imports.confined)
    elif any(leak.change.kind in ("thread", "garbage") for leak in leaks):
        steps.append(_leftovers)
    else:
        steps += [imports.first_imported_under_a_patch, restorers.proposals, _undoing]
    return [partial(step, problem, leaks) for step in steps]


def _undoing(problem: Problem, leaks: Leaks) -> Iterator[Proposal]:
    findings, sites = leaks[0].findings, _sites(problem, leaks)
    names = {leak.change.root if leak.change.root_kind == "fixture" else "" for leak in leaks}
    shared = findings.fixtures.get(names.pop()) if findings and len(names) == 1 else None
    is_cheap = shared and shared.seconds is not None and shared.seconds < CHEAP_FIXTURE
    if shared and is_cheap:
        yield from _narrow_scope(problem, shared)
    for site in sites:
        yield from culprit.rewriting(site, leaks)
    if problem.reach == "suite":
        yield from covering.in_conftest(problem, leaks)
    # A fixture that leaks is itself the one place that covers all of its tests.
    test = sites[0] if sites and sites[0].is_test else None
    if test and (problem.reach != "test" or len(covering.look_alikes(test, leaks)) > 1):
        yield from covering.in_file(problem, leaks)
    for site in sites:
        is_assigned = is_direct(leaks) and not any(_private_names(leak) for leak in leaks)
        yield from opposites.inverse_calls(problem, site, leaks)
        yield from culprit.directly(site, leaks) if is_assigned else ()
        yield from culprit.publicly(problem, site, leaks)
        yield from culprit.directly(site, leaks)
    yield from covering.in_file(problem, leaks)
    if shared and not is_cheap:
        yield from _narrow_scope(problem, shared)
    if not sites:
        yield from covering.in_conftest(problem, leaks)


def _leftovers(problem: Problem, leaks: Leaks) -> Iterator[Proposal]:
    for site in _sites(problem, leaks):
        for leak in leaks:
            yield from opposites.closing(problem, site, leak)
        yield from opposites.signalling(site) if leaks[0].change.kind == "thread" else ()


def _guesses(problem: Problem) -> Iterator[Proposal]:
    """With no state to go by, undo each call of the culprits that has an opposite."""
    for site in filter(None, map(problem.site, problem.culprits)):
        yield from opposites.inverse_calls(problem, site, ())


def _sites(problem: Problem, leaks: Leaks) -> list[PatchTarget]:
    """List the fixture or `setUp` that made the change, if one did, and then the test."""
    write, test = leaks[0].write, problem.site(leaks[0].culprit)
    helper = problem.site_at(write.frames[0]) if write else None
    if helper and (helper.is_fixture or helper.is_unittest):
        return [helper, *filter(None, [test])]
    # A hook such as `setup_method` has run by the time that the test could save anything.
    return [test] if test and not (helper and helper.hook_scope) else []


def _narrow_scope(problem: Problem, fixture: Definition) -> Iterator[Proposal]:
    source = problem.read(fixture.path)
    function = source.function_at(fixture.line)
    for decorator in function.decorators if function else ():
        if isinstance(call := decorator.decorator, cst.Call):
            scopes = [arg for arg in call.args if m.matches(arg, m.Arg(keyword=m.Name("scope")))]
            rest = ", ".join(source.code(a).rstrip(",") for a in call.args if a not in scopes)
            if scopes:
                code = source.code(call.func) + (f"({rest})" if rest else "")
                yield Proposal(source, None, Edit(replaced=[(decorator, code)]))


def _candidates(problem: Problem, proposers: list[Proposer]) -> Iterator[Candidate]:
    seen = set()
    for proposer in proposers:
        try:
            for proposal in proposer():
                candidate = _written(problem, proposal)
                if candidate and candidate[:2] not in seen:
                    seen.add(candidate[:2])
                    yield candidate
        except UNWRITABLE:
            continue


def _written(problem: Problem, proposal: Proposal) -> Candidate | None:
    source, function, edit = proposal[:3]
    site = function and PatchTarget(source, function, False, problem.root)
    if site and {*edit.parameters} - {*site.parameters} and site.is_called:
        return None
    try:
        contents = apply(source, function, edit)
    except UNWRITABLE:
        return None
    diff = diff_of(source.path, source.module.bytes, contents)
    if not diff or (edit.replaced and not is_exact(diff)):  # It would print a secret.
        return None
    added = "\n".join(re.findall(r"^\+.*", diff, re.M))
    if not problem.has_pytest and re.search(r"\bpytest\b", added):
        return None
    foreign = (leak for leak in problem.leaks if not source.is_module(leak.change.root))
    private = [n for leak in foreign for n in _private_names(leak) if re.search(rf"\b{n}\b", added)]
    notes = [proposal.note] if proposal.note else []
    if private:
        notes.append(f"The patch uses the private name {private[0]}; we found no public way.")
    variants = (proposal._replace(edit=each, variants=()) for each in proposal.variants)
    others = partial(_candidates, problem, [partial(iter, list(variants))])
    lenders = problem.culprits if proposal.is_borrowed else ()
    return Candidate(source.path, contents, tuple(notes), proposal.resets, others, lenders)


def _private_names(leak: Leak) -> list[str]:
    return re.findall(r"\.(_[a-zA-Z]\w*|__closure__|__defaults__)", leak.change.name)
