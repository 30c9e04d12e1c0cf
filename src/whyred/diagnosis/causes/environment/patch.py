"""Have the victim set the variables or the command line that it relies on."""

from collections.abc import Iterator
from functools import partial

from whyred.core.code.edits import Edit, apply, statements, with_imports_for
from whyred.core.code.source import Source, import_group, is_import
from whyred.core.ids import file_of
from whyred.diagnosis.causes.environment.process import FACTS
from whyred.diagnosis.causes.environment.safety import may_be_committed
from whyred.diagnosis.causes.environment.variables import UNSET
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.fixes import settings
from whyred.diagnosis.fixes.factors import Reader, is_test_code, offer_patch
from whyred.diagnosis.fixes.harm import Patched
from whyred.diagnosis.fixes.problem import conftests_of
from whyred.diagnosis.fixes.target import PatchTarget, site_of_test
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Trial

Values = dict[str, str | None]  # None unsets a variable.
SIZE = {"COLUMNS": "80", "LINES": "24"}  # Without these, the user's terminal would decide.


def offer_a_setting(case: Case) -> None:
    if reason := _offer(case):
        case.note(f"There is no patch: {reason}.")


def _offer(case: Case) -> str:
    """Return why there is no patch, if there is none."""
    lead = case.lead
    assert lead.failure and lead.failing and lead.passing
    others: list[Conditions] = []
    if lead.factors[0].name == "argv":
        propose = partial(_without_arguments, case)
        others = [Conditions(process=each) for each in FACTS[0].values()]
    elif lead.factors[0].name == "command":
        return "whether to install the project or to change pytest's settings is your decision"
    elif lead.failing.conditions.process or lead.passing.conditions.process:
        return "what the code should do on such a machine is a decision about your code"
    elif lead.failing.conditions.in_worker:
        return "what the test should do in a worker is a decision about your code"
    elif _breaks_the_product(case):
        return "the code raises an error for that value, which setting it in the test would hide"
    elif (values := _passing_values(case)) is None:
        return "the value that passes is a secret, or belongs to this machine"
    else:
        propose = partial(_with_variables, case, values)
    if offer_patch(case, propose, others, partial(_still_checks, case)):
        return ""
    return "setting that in the test does not make its failing line pass"


def _breaks_the_product(case: Case) -> bool:
    """Check if a value that is set, and not a missing one, raises an error outside the tests."""
    frames = case.lead.failure.frames if case.lead.failure else ()
    is_set = any(factor.fails != UNSET for factor in case.lead.factors)
    return is_set and bool(frames) and not is_test_code(case, frames[-1][0])


def _passing_values(case: Case) -> Values | None:
    assert case.lead.passing
    values = dict(case.lead.passing.conditions.variables)
    is_plain = all(value is None or may_be_committed(n, value) for n, value in values.items())
    return values if is_plain and len(values) == len(case.lead.factors) else None


def _still_checks(case: Case, patched: Patched) -> bool:
    """A variable can also make a test pass by switching off the line that failed."""
    assert case.lead.failure and case.lead.failing
    trial = Trial(
        (case.victim,), case.lead.failing.conditions, record="steps", patch=tuple(patched.items())
    )
    steps = {(step.path, step.line) for step in case.run("fix: what it checks", trial).steps}
    ran = {(path, case.source(path, line, patched.get(path))) for path, line in steps}
    return all(
        (path, case.source(path, line)) in ran for path, line in case.lead.failure.frames[:1]
    )


def _without_arguments(case: Case, read: Reader) -> Iterator[Patched]:
    source = read(file_of(case.victim))
    if site := site_of_test(source, case.victim, case.executor.configuration.root):
        edit = settings.attribute(site, "sys", "argv", f"{source.refer('sys', '.argv')}[:1]")
        yield {source.path: apply(source, site.function, edit)}


def _with_variables(case: Case, values: Values, read: Reader) -> Iterator[Patched]:
    source = read(file_of(case.victim))
    site = site_of_test(source, case.victim, case.executor.configuration.root)
    sized = {name: SIZE.get(name) if value is None else value for name, value in values.items()}
    choices = [sized] if sized == values else [sized, values]
    if site:
        yield from ({source.path: _in_the_test(site, each)} for each in choices)
    for path in conftests_of(case.executor.suite.conftests, case.victim):  # For reads at import
        yield from ({path: code} for each in choices for code in _at_import(read(path), each))


def _in_the_test(site: PatchTarget, values: Values) -> bytes:
    edits = (
        settings.variable(site, name, None if value is None else site.source.quoted(repr(value)))
        for name, value in values.items()
    )
    return apply(site.source, site.function, sum(edits, Edit()))


def _at_import(conftest: Source, values: Values) -> Iterator[bytes]:
    """Set them after the file's imports or, if those read them, before any of the project's."""
    environment, lines = conftest.refer("os", ".environ"), []
    for name, value in values.items():
        key, code = conftest.quoted(repr(name)), conftest.quoted(repr(value))
        is_unset = value is None
        lines.append(
            f"{environment}.pop({key}, None)" if is_unset else f"{environment}[{key}] = {code}"
        )
    module = with_imports_for(environment, conftest, conftest.module)
    body = list(module.body)
    imports = [place for place, each in enumerate(body) if is_import(each)]
    others = [p for p in imports if import_group(conftest.bare(body[p])) > 2]
    added = statements("\n".join(["", "# This is read at import.", *lines]))
    for place in (imports[-1] + 1 if imports else len(body), *others[:1]):
        yield module.with_changes(body=[*body[:place], *added, *body[place:]]).bytes
