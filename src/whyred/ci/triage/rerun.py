"""Settle an unknown failure by experiment: the test alone, with the change and without it."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from whyred.ci.triage.model import Rerun, RerunResults, Triage
from whyred.ci.triage.worktrees import import_roots, worktree
from whyred.core import git
from whyred.core.errors import RESET_HINT, ConnectionRefused, OutOfBudget, UsageError
from whyred.core.ids import function_of, identity
from whyred.core.search import odds
from whyred.core.secrets.aliases import AliasResolver
from whyred.core.secrets.shapes import MASK
from whyred.reports.contents import Entry, Status
from whyred.reports.naming import Namer
from whyred.reports.sources import read_contents, sources
from whyred.trials.model.suite import Setup
from whyred.trials.other_checkout import run_pytest

FEWEST_RUNS, MOST_RUNS = 5, 20  # On each side
NO_SUCH_TEST = 4  # pytest's status
# Files that tests read from the checkout. Other changes may be installed, and affect both sides.
IN_CHECKOUT = re.compile(r"\.(pyi?|md|rst|txt|json|csv|html|sql)$|(^|/)(tests?|testing|docs?)/")
INSTALLED = re.compile(
    r"(^|/)(setup|noxfile)\.py$|requirements|constraints|CMakeLists|package(-lock)?\.json$"
    r"|\.(lock|c|cc|cpp|cu|h|hpp|pyx|pxd|rs|f90)$"
)


def rerun_unknown(setup: Setup, done: Triage, progress: Callable[[str], None]) -> dict[str, Rerun]:
    unknown = (each.test for each in done.failures if each.ruling.kind == "unknown")
    tests = list(dict.fromkeys(filter(None, unknown)))
    if not (tests and done.base):
        return {}
    top = Path((git.output(setup.project, "rev-parse", "--show-toplevel") or "").removesuffix("\n"))
    head = done.commit
    if head != git.without_edits(head):
        who = ("-c", "user.name=whyred", "-c", "user.email=whyred@example.invalid")
        # This leaves the stash alone.
        head = (git.output(top, *who, "stash", "create") or "").strip()
    if missing := [each for each in (head, done.base) if not git.resolved(setup.project, each)]:
        raise UsageError(f"this clone lacks {missing[0]}", "fetch it, or leave out --rerun")
    changed = git.paths(top, "diff", "--name-only", done.base, head)
    roots, deadline = import_roots(top, setup.python, changed), time.monotonic() + setup.budget
    is_partial = any(INSTALLED.search(path) or not IN_CHECKOUT.search(path) for path in changed)
    found, inside = {}, setup.project.resolve().relative_to(top)
    with worktree(top, head) as with_change, worktree(top, done.base) as without:
        sides = [_Checkout(setup, tree, inside, roots) for tree in (with_change, without)]
        for left, test in zip(range(len(tests), 0, -1), tests, strict=True):
            progress(f"rerunning {test}")
            share = time.monotonic() + (deadline - time.monotonic()) / left
            try:
                rerun = _compare(test, sides[0], sides[1], share)
            except ConnectionRefused as server:
                why = f"another checkout may not reach {server}; to allow it, {RESET_HINT}"
                rerun = Rerun(obstacle=why)
            found[test] = replace(rerun, is_partial=is_partial)
        failing = [t for t, r in found.items() if r.without.failures and not r.without.passes]
        if failing and not is_partial:
            progress("running the base's suite")
            with suppress(OutOfBudget, ConnectionRefused):
                entries = sides[1].run_all(["--maxfail=0"], deadline)
                for test in failing:
                    if entry := _entry_of(test, entries):
                        found[test] = replace(found[test], in_suite=_with(RerunResults(), entry))
    return found


def _compare(test: str, with_change: "_Checkout", without: "_Checkout", deadline: float) -> Rerun:
    if ".py::" not in test:
        return Rerun(obstacle="only pytest's tests can be")
    ours, theirs = RerunResults(), RerunResults()
    with suppress(OutOfBudget):
        while not _is_enough(ours, theirs):
            if not (entry := with_change.run(test, deadline)):
                return Rerun(obstacle="pytest does not run it in a clean checkout")
            ours = _with(ours, entry)
            if theirs.is_absent:
                continue
            if entry := without.run(test, deadline):
                theirs = _with(theirs, entry)
            elif without.lacks_test:
                theirs = RerunResults(is_absent=True)
            else:
                return Rerun(obstacle="pytest does not run it at the base")
    return Rerun(ours, theirs) if ours.runs > 1 else Rerun(obstacle="the budget ran out")


def _is_enough(ours: RerunResults, theirs: RerunResults) -> bool:
    if ours.runs < FEWEST_RUNS:
        return False
    tallies = (odds.Tally(len(side.failures), side.runs) for side in (theirs, ours))
    is_steady = not (ours.passes or theirs.passes) or theirs.is_absent
    return is_steady or ours.runs >= MOST_RUNS or odds.differs(*tallies) is not None


def _entry_of(test: str, entries: list[Entry]) -> Entry | None:
    """Return the test's worst entry, or None if it did not run."""
    ids = set(map(identity, AliasResolver([entry.test for entry in entries]).ids([test])))
    own = [entry for entry in entries if identity(entry.test) in ids]
    ran = max(own, key=lambda entry: entry.status, default=None)
    return ran if ran and ran.status != Status.SKIPPED else None


def _with(side: RerunResults, entry: Entry) -> RerunResults:
    if entry.signatures:
        return replace(side, failures=(*side.failures, entry.signatures[0]))
    return replace(side, passes=side.passes + 1)


class _Checkout:
    def __init__(self, setup: Setup, tree: Path, inside: Path, roots: list[Path]) -> None:
        self.setup, self.tree, self.folder = setup, tree, tree / inside
        self.report, self.lacks_test = tree.with_name("report.xml"), False
        path = [*(str(tree / root) for root in roots), os.environ.get("PYTHONPATH", "")]
        self.variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}

    def run(self, test: str, deadline: float) -> Entry | None:
        selection = function_of(test) if MASK in test else test  # pytest knows no masked id.
        return _entry_of(test, self.run_all([f"./{selection}"], deadline))

    def run_all(self, selection: list[str], deadline: float) -> list[Entry]:
        git.output(self.tree, "clean", "-fdxq", "--exclude=__pycache__")
        git.output(self.tree, "reset", "--hard", "--quiet")
        self.report.unlink(missing_ok=True)
        if not self.folder.is_dir():
            self.lacks_test = True
            return []
        arguments = (
            *self.setup.arguments,
            f"--junitxml={self.report}",
            "-o",
            "junit_suite_name=pytest",
            *selection,
        )
        status = run_pytest(self.setup, arguments, self.folder, self.variables, deadline)
        entries: list[Entry] = []
        with suppress(UsageError):
            for source in sources(str(self.report)):
                contents = read_contents(source, Namer(self.folder), ())
                entries = [entry for batch in contents.unpacked() for entry in batch]
        self.lacks_test = status == NO_SUCH_TEST and not entries and self.report.exists()
        return entries
