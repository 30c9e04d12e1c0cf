"""The victim fails because of a variable in the user's shell, and passes without it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from whyred.core.search.shrinking import shrink, split
from whyred.core.secrets.masking import mask_named
from whyred.diagnosis.engine import lines
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import POSSIBLE, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.sweep import Sweep
from whyred.diagnosis.model import Factor
from whyred.trials.model.conditions import Conditions

Names = tuple[str, ...]

# These decide which code runs, where isolation applies or which devices are ours to use, or else
# they have a cause of their own.
NEVER_UNSET = re.compile(
    r"PATH|HOME|USERPROFILE|SYSTEMROOT|TE?MP(DIR)?|VIRTUAL_ENV|\w+_VISIBLE_DEVICES|TZ|LANG"
    r"|PYTHON(PATH|HOME|SAFEPATH|USERBASE|NOUSERSITE|HASHSEED|DONTWRITEBYTECODE|PYCACHEPREFIX)"
    r"|(PYTEST|WHYRED|CONDA|LD|DYLD|LC)_\w+"
)
PATH = re.compile(r"[/\\~]|\.\.?(/|$)|[A-Za-z]:[/\\]|[\w.-]+/")  # At the start of a value


def searches(case: Case) -> list[Search]:
    def estimate() -> Estimate | None:
        is_possible = case.fails_alone and not case.log.passes
        return Estimate(POSSIBLE, 1, "fresh") if is_possible else None

    return [Search(estimate, lambda: _search(case))]


def _search(case: Case) -> Claim | None:
    sweep = Sweep(case, "with variables unset")
    sweep.start = "fresh"

    def first_that_passes(groups: Iterable[Names]) -> Names | None:
        return next((group for group in groups if sweep.fails(_unset(group)) is False), None)

    if not (group := _passing_group(case, sweep)):
        return None
    names = shrink(group, first_that_passes)
    shown = {name: mask_named(name, os.environ[name]) for name in names}
    # The replay sets the values, so that it fails in any shell. A secret stays out of it.
    values = tuple((name, value) for name, value in shown.items() if value == os.environ[name])
    if not (flip := sweep.find([Conditions(variables=values), _unset(names)])):
        return None
    factors = (Factor(name, value, "unset") for name, value in shown.items())
    return flip.claim(CAUSE.name, *factors, explain=partial(lines.by_comparing, case, flip))


def _passing_group(case: Case, sweep: Sweep) -> Names | None:
    """Unset all at once. If that breaks it in another way, some are needed, so try each half."""
    groups = [names] if (names := _candidates(case)) else []
    for group in case.allowance.in_time(groups):
        if (fails := sweep.fails(_unset(group))) is False:
            return group
        if fails or not group[1:] or sweep.outcomes[_unset(group)].refused:
            continue
        if group == names and not sweep.fails(_unset(())):  # The variables are not to blame.
            return None
        groups += split(group, 2)
    return None


def _candidates(case: Case) -> Names:
    """Choose the variables that the project's Python code names, and that are safe to unset.

    Without its variable, a command such as `rm -r $BUILD/*` does harm that we cannot undo. A test
    may also turn to a default database, which the user did not have in mind with --reset.
    """
    named = sorted(_quoted_in_project(case).intersection(os.environ))
    named = [name for name in named if not NEVER_UNSET.fullmatch(name)]
    footprint = case.footprint
    is_risky = case.executor.setup.reset or "process" in footprint.started or not footprint.names
    safe = () if is_risky else tuple(name for name in named if not PATH.match(os.environ[name]))
    if left_out := [name for name in named if name not in safe]:
        case.note(f"We did not unset {', '.join(left_out)}, as the test could then do harm.")
    return safe


def _quoted_in_project(case: Case) -> set[str]:
    words: set[bytes] = set()
    for path in case.executor.project_files():
        if path.endswith(".py"):
            with suppress(OSError):
                words.update(re.findall(rb"""["'](\w+)["']""", Path(path).read_bytes()))
    return set(map(os.fsdecode, words))


def _unset(names: Names) -> Conditions:
    return Conditions(variables=tuple((name, None) for name in names))


CAUSE = Cause(
    "environment",
    "{fails} because of an environment variable in your shell.",
    "unset it, or make the test set or delete it with monkeypatch; then run the replay",
    searches,
    needs=frozenset({"instruments"}),
)
