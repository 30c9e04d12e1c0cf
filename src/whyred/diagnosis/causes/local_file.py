"""The victim flips with a file that git does not track."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from whyred.core import git
from whyred.core.errors import OutOfBudget
from whyred.core.ids import file_of
from whyred.diagnosis.engine import orders
from whyred.diagnosis.engine.case import Case, Unproved
from whyred.diagnosis.engine.cause import (
    EXPECTED,
    Cause,
    Claim,
    Dimension,
    Estimate,
    Search,
    ValueRequest,
)
from whyred.diagnosis.engine.differences import fewest, is_steady, of_the_machine, prove, red_first
from whyred.diagnosis.engine.order_search import OrderSearch
from whyred.diagnosis.engine.proof import alone_trial
from whyred.diagnosis.engine.sweep import Sweep
from whyred.diagnosis.model import Factor
from whyred.trials import local_files
from whyred.trials.model.conditions import Conditions, Line
from whyred.trials.model.trial import Trial

AFTER_OTHERS = "after other tests, with local files hidden"
MOST_FILES, MOST_SHOWN = 500, 5
CONTROL = ".whyred-control"  # No file ends so. Hiding one changes all else that hiding changes.
MISSING = re.compile(r"NotFound|NotADirectory|ImportError|DoesNotExist|No such file|unable to open")
OF_TOOLS = re.compile(
    r"(^|/)(\.git|\.whyred|__pycache__|\.\w+_cache|\.hypothesis|\.tox|\.nox|node_modules"
    r"|whyred-[^/]*|[^/]*\.(egg|dist)-info|[^/]*\.(so|pyd|dylib|dll))(/|$)"
)
GENERATED = re.compile(
    r"(^|/)(_*version_*\.py|\w+_pb2\w*\.py|build|dist)(/|$)"
)  # CI makes its own.
PERSONAL = re.compile(r"(^|/)(\.env(\.[^/]*)?|local_settings\.py|[^/]*\.local(\.\w+)?)$")


def searches(case: Case) -> list[Search]:
    def estimate() -> Estimate | None:
        logged = case.logged if case.passes_alone and is_steady(case) else None
        if logged and MISSING.search(f"{logged.exception}: {logged.message}"):
            return Estimate(EXPECTED, 1, "imported")
        return of_the_machine(case, is_hinted=bool(case.hint.without))

    return [Search(estimate, lambda: _search(case))]


def _search(case: Case) -> Claim | None:
    found = _Candidates(case)
    if found.paths and case.executor.setup.reset:
        some = ", ".join(map(found.shown, list(found.paths)[:MOST_SHOWN]))
        case.untried.append(
            f"We did not hide {some}, as the test could then turn to a server that --reset leaves."
        )
        return None
    sweep = Sweep(case, "with local files hidden")
    if not (names := fewest(sweep, found.groups(), lambda some: Conditions(without=some))):
        found.doubt_what_stays_visible(sweep)
        return None
    control = Conditions(without=tuple(name + CONTROL for name in names))
    if not (flip := prove(sweep, control, Conditions(without=names))):
        return None
    fails, passes = red_first(case, "present", "absent")
    factors = (Factor(f"file {found.shown(n)}", fails, passes, found.lines[n]) for n in names)
    why = found.origin(names[0])
    if not case.fails_alone:
        advice = "commit the file, or have the test or CI make it; then run the replay"
        return flip.claim(CAUSE.name, *factors, why=why).advising(advice)
    claim = flip.claim(
        CAUSE.name, *factors, why=why, explain=partial(_name_the_writers, sweep, names)
    )
    return claim._replace(
        verdict=replace(claim.verdict, failure=case.failure), red=alone_trial(case)
    )


def _name_the_writers(sweep: Sweep, names: tuple[str, ...]) -> None:
    """Moving a file away is no cure if the next run leaves it again, as with a kept database."""
    case, hidden = sweep.case, Conditions(without=names)
    # A later test may have left it in the run before.
    before = set(case.before)
    order = (*(test for test in case.others if test not in before), *case.before)
    seconds = case.allowance.seconds_in_turn
    if case.quick or case.allowance.seconds_of(order) > seconds or all(map(PERSONAL.search, names)):
        return
    search = OrderSearch(case, sweep.hit, lambda tests: Trial((*tests, case.victim), hidden))
    with suppress(Unproved, OutOfBudget), case.executor.budget.limited_to(seconds):
        if found := orders.whole(search, case.executor.suite.sorted_by_stage(order), AFTER_OTHERS):
            search.compare(writers := search.narrow(*found), AFTER_OTHERS)
            case.note(
                f"Without the file it still fails after {' and '.join(writers)}. So the file is "
                "likely left from an earlier run, and the next run would leave it again."
            )
            case.amend(advice="move that file away, then diagnose the test again with --fix")


class _Candidates:
    """The files and folders that the victim looks at, and that a clean machine lacks."""

    def __init__(self, case: Case) -> None:
        self.case, self.places = case, local_files.places(case.executor.setup.project)
        self.top = self.places[""]
        self.lines: dict[str, Line | None] = {}
        self.paths: dict[str, Path] = {}
        self.root = Path(case.executor.configuration.root).resolve()
        looked_at = list(self._looked_at())
        self.tracked = local_files.tracked_paths(self.top) if looked_at else set()
        for path, line in looked_at:
            if (name := local_files.name_of(path, self.places)) and self._is_local(name, path):
                self.lines[name], self.paths[name] = self.lines.get(name) or line, path

    def groups(self) -> list[tuple[str, ...]]:
        """A file is the better answer, so folders come last."""
        files = tuple(name for name, path in self.paths.items() if not path.is_dir())
        folders = tuple(name for name in self.paths if name not in files)
        # A program may run only in a trial that hides nothing but its own settings.
        programs = dict.fromkeys(each.name for each in self.case.reads if each.kind == "program")
        settings = (
            tuple(name for name in self.paths if name.startswith((f"~/.{p}", f"~/.config/{p}")))
            for p in programs
        )
        return [*settings, files[:MOST_FILES], folders[:MOST_FILES]]

    def shown(self, name: str) -> str:
        is_outside = name.partition("/")[0] in local_files.VARIABLES
        return name if is_outside else Path(os.path.relpath(self.paths[name], self.root)).as_posix()

    def origin(self, name: str) -> str:
        if name.partition("/")[0] in local_files.VARIABLES:
            return "That is outside the project."
        if not self.tracked:
            return ""
        is_ignored = git.output(self.top, "check-ignore", "--", f"./{name}")
        return "Git ignores that." if is_ignored else "That has not been added to git."

    def doubt_what_stays_visible(self, sweep: Sweep) -> None:
        """Code that spells out the temporary folder's path never sees our other one."""
        left = [path for name, path in self.paths.items() if name.startswith(local_files.TEMPORARY)]
        if not (self.case.fails_alone and left and sweep.outcomes):
            return
        trial = replace(sweep.trial(next(iter(sweep.outcomes))), record="reads")
        read = {Path(each.name) for each in self.case.run(sweep.experiment, trial).reads}
        if visible := [path for path in left if path in read and path.is_file()]:
            self.case.doubt = (
                f"It reads {visible[0]}, which is left from before and which we cannot hide. Move "
                "it away, and run the test again."
            )

    def _looked_at(self) -> Iterator[tuple[Path, Line | None]]:
        """What a test opens comes last, as later candidates are preferred."""
        reads = self.case.reads
        for read in (each for each in reads if each.kind == "listing"):
            with suppress(OSError):
                entries = islice(Path(read.name).resolve().iterdir(), MOST_FILES)
                yield from ((entry, read.line) for entry in entries)
        for read in (each for each in reads if each.kind == "program"):  # We cannot see it read.
            home, name = self.places[local_files.HOME], glob.escape(read.name)
            settings = (*home.glob(f".{name}*"), *home.glob(f".config/{name}"))
            yield from ((path, read.line) for path in settings)
        for read in (each for each in reads if each.kind in ("file", "listing")):
            path = Path(read.name).parent.resolve() / Path(read.name).name
            yield from ((each, read.line) for each in (path, path.parent))

    def _is_local(self, name: str, path: Path) -> bool:
        if name in self.tracked or OF_TOOLS.search(name) or not os.path.lexists(path):
            return False
        if _is_installed(path, self.case) or (self.root / file_of(self.case.victim)).is_relative_to(
            path
        ):
            return False
        if name.partition("/")[0] in local_files.VARIABLES:
            return True
        if not self.tracked:  # Without git, only its name can show that a file is personal.
            return bool(PERSONAL.search(name))
        if not self.case.fails_alone:
            if self.case.logged:
                return True
            if GENERATED.search(name):
                return False
        # New code is a change, or else work in progress that is not yet meant to be in git.
        return not name.endswith(".py") or bool(
            git.output(self.top, "check-ignore", "--", f"./{name}")
        )


def _is_installed(path: Path, case: Case) -> bool:
    python = case.executor.setup.python
    prefixes = (each.parent.parent for each in (python, python.resolve()))
    return any(
        path.is_relative_to(each) or each.is_relative_to(path)
        for each in prefixes
        if each.parent != each
    )


def _clean_checkout(request: ValueRequest) -> list[Conditions]:
    """Hide all that git ignores, apart from what tools and builds make."""
    if request.executor.setup.reset:  # A test could turn to a server that it does not reset.
        return []
    top = local_files.places(request.executor.setup.project)[""]
    flags = ("--others", "--ignored", "--exclude-standard", "--directory")
    ignored = git.paths(top, "ls-files", *flags) if (top / ".git").exists() else []
    own = (
        name.rstrip("/")
        for name in ignored
        if not OF_TOOLS.search(name) and not GENERATED.search(name)
    )
    names = tuple(name for name in own if not (top / name / "pyvenv.cfg").exists())
    return [Conditions(without=names[:MOST_FILES])] if names else []


CAUSE = Cause(
    "local-file",
    "{fails} because of a file that git does not track.",
    "move that file away, or keep the test from reading it; then run the replay",
    searches,
    yields_to=("polluted",),
    needs=frozenset({"instruments"}),
    dimensions=(
        Dimension(
            "ignored files hidden", _clean_checkout, lambda _: True, is_screened=False, weight=0.3
        ),
    ),
)
