"""Find the variables with which the victim flips."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.diagnosis.causes.environment import safety
from whyred.diagnosis.engine import lines
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import Claim
from whyred.diagnosis.engine.differences import fewest, prove, red_first
from whyred.diagnosis.engine.sweep import Flip, Sweep
from whyred.diagnosis.model import Factor
from whyred.reports.text import decoded, read_input
from whyred.reports.variables import read_variables
from whyred.trials.model.conditions import Conditions, Variables

IN_CI: Variables = (("CI", "true"), ("GITHUB_ACTIONS", "true"))
COMMON: Variables = (("FORCE_COLOR", "1"), ("NO_COLOR", "1"), ("COLUMNS", "80"), ("COLUMNS", "200"))
READ_IN_C = re.compile(
    r"PYTHON\w+|\w+_NUM_THREADS|(OMP|MKL|OPENBLAS|TORCH|PYTORCH|XLA)_\w+"
    r"|TF_(?!CLI_|VAR_|TOKEN_)\w+"  # TensorFlow's, but not Terraform's
)
UNSET, ALL = "unset", "*"
ADVICE = "change it, or make the test set or delete it for itself; then run the replay"


class VariableSearch:
    def __init__(self, case: Case, cause: str) -> None:
        self.case, self.cause = case, cause

    @cached_property
    def stated(self) -> dict[str, str]:
        """The variables of the run that had the other outcome, as far as a file shows them."""
        case, green = self.case, self.case.sources.green_file
        if not case.fails_alone:
            return dict(case.logged_toolchain.variables)
        with suppress(UsageError):  # The search for packages reports a damaged file.
            if green:
                return read_variables(
                    decoded(read_input(green, str(green)), str(green)), str(green)
                )
        return {}

    def by_stated_values(self) -> Claim | None:
        plain = ((n, v) for n, v in sorted(self.stated.items()) if safety.is_a_plain_setting(n, v))
        side = "passing" if self.case.fails_alone else "failing"
        source = self.case.sources.green_file if self.case.fails_alone else "the log"
        why = f"The {side} value is from {source}, and the other is this shell's."
        return self._search("with the stated variables", [self._usable(plain)], why)

    def by_common_values(self) -> Claim | None:
        """A log that shows its variables leaves out only those that the service itself sets."""
        groups = [self.case.hint.variables] if self.case.hint.variables else []
        if self._usable(IN_CI):
            groups.append(tuple(each for each in IN_CI if self._is_a_change(*each)))
        groups += [] if self.stated else [self._usable([each]) for each in COMMON]
        side = "passing" if self.case.fails_alone else "failing"
        why = f"The {side} value is common in CI, and the other is this shell's."
        return self._search("with variables that are common in CI", groups, why)

    def by_unsetting(self) -> Claim | None:
        case = self.case
        if not (
            case.fails_alone or case.logged
        ):  # Any test fails without a variable that it needs.
            return None
        kept = () if case.fails_alone else self.stated
        absent = ((name, None) for name in sorted(os.environ) if name not in kept)
        why = "" if case.fails_alone else "The log does not show it as set."
        return self._search("with variables unset", [self._usable(absent)], why)

    def _usable(self, changes: Iterable[tuple[str, str | None]]) -> Variables:
        wanted = [each for each in changes if self._is_a_change(*each) and self._is_used(each[0])]
        safe = tuple(each for each in wanted if safety.is_safe(self.case, *each))
        if risky := [name for name, value in wanted if (name, value) not in safe]:
            text = f"We did not change {', '.join(risky)}, as the test could then do harm."
            self.case.untried += [] if text in self.case.untried else [text]
        return safe

    def _is_a_change(self, name: str, value: str | None) -> bool:
        return value != os.environ.get(name) and not safety.NEVER_CHANGED.fullmatch(name)

    def _is_used(self, name: str) -> bool:
        read = {each.name for each in self.case.reads if each.kind == "variable"}
        if name in read or READ_IN_C.fullmatch(name):
            return True
        if ALL in read:  # A library that reads settings finds them by the names of fields.
            parts = name.lower().split("_")
            if any("_".join(parts[start:]) in self._fields for start in range(len(parts))):
                return True
        # Its code may reach this variable only once another has changed.
        return name in self._quoted

    @cached_property
    def _quoted(self) -> set[str]:
        return self._in_the_code(rb"""["'](\w+)["']""")

    @cached_property
    def _fields(self) -> set[str]:
        return {word.lower() for word in self._in_the_code(rb"(?m)^ +(\w+) ?[:=]")}

    def _in_the_code(self, pattern: bytes) -> set[str]:
        words: set[bytes] = set()
        for path in self.case.executor.project_files():
            if path.endswith(".py"):
                with suppress(OSError):
                    words.update(re.findall(pattern, Path(path).read_bytes()))
        return set(map(os.fsdecode, words))

    def _search(self, experiment: str, groups: list[Variables], why: str) -> Claim | None:
        case, sweep = self.case, Sweep(self.case, experiment)
        sweep.start = "fresh"
        if not (changes := fewest(sweep, groups, lambda some: Conditions(variables=some))):
            return None
        shown = {name: safety.shown(name, os.environ.get(name, UNSET)) for name, _ in changes}
        # The replay sets this shell's values too, so that it fails in any. A secret stays out.
        here = tuple((n, os.environ.get(n)) for n in shown if shown[n] == os.environ.get(n, UNSET))
        if not (flip := prove(sweep, Conditions(variables=here), Conditions(variables=changes))):
            return None
        factors = (
            Factor(name, *red_first(case, shown[name], UNSET if value is None else value))
            for name, value in changes
        )
        explain = partial(self._name_the_lines, flip)
        return flip.claim(self.cause, *factors, why=why, explain=explain).advising(ADVICE)

    def _name_the_lines(self, flip: Flip) -> None:
        case = self.case
        places = {
            factor.name: [r.line for r in case.reads if r.name == factor.name and r.line]
            for factor in case.lead.factors
        }
        if any(len(set(each)) != 1 for each in places.values()):
            lines.by_comparing(case, flip)
        factors = (
            each
            if each.used_at in places[each.name] or not places[each.name]
            else replace(each, used_at=places[each.name][0])
            for each in case.lead.factors
        )
        case.amend(factors=tuple(factors))
