"""Find the fact about its process with which the victim flips."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from whyred.core.settings import usable_cores
from whyred.diagnosis.engine import lines
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import Claim
from whyred.diagnosis.engine.sweep import Sweep
from whyred.diagnosis.model import Factor
from whyred.reports.model import LoggedFailure
from whyred.trials.model.conditions import Conditions, Process
from whyred.trials.model.records import Footprint
from whyred.trials.model.trial import Failure

Values = dict[Process, str]  # In words


class Fact(NamedTuple):
    name: str
    label: str  # Its values in words
    values: Callable[[], Values]  # The first is the one that trials usually have.
    names: str  # A pattern for what code that depends on it mentions
    errors: str  # And for its failures
    advice: str

    def is_mentioned(self, footprint: Footprint) -> bool:
        called = (call.rpartition(".")[2] for call in footprint.calls)
        return any(re.fullmatch(self.names, name) for name in (*footprint.names, *called))


def _cpus() -> Values:
    return {Process(cpus=count): str(count) for count in (usable_cores(), 1, 2, 16)}


def _users() -> Values:
    if not hasattr(os, "geteuid"):
        return {}
    is_root = os.geteuid() == 0
    return {Process(is_root=n): "root" if n else "not root" for n in (is_root, not is_root)}


def _command_lines() -> Values:
    lines = [(), ("-v",), ("tests",)]
    return {Process(argv=words): " ".join(("pytest", *words)) for words in lines}


def _terminals() -> Values:
    return {Process(): "none", Process(terminal=True): "a terminal"} if os.name == "posix" else {}


def _umasks() -> Values:
    here = os.umask(0o077)
    os.umask(here)
    return {Process(umask=mask): f"{mask:03o}" for mask in (here, 0o022, 0o002, 0o077)}


FACTS = (
    Fact(
        "argv",
        "command lines",
        _command_lines,
        r"argv|parse(_known)?_args",
        r"SystemExit",
        "pass the parser its arguments, or set sys.argv in the test",
    ),
    Fact(
        "cpus",
        "numbers of CPUs",
        _cpus,
        r"(process_)?cpu_count|sched_getaffinity",
        r"max_workers must|Number of processes must",
        "make the code right for any number of CPUs",
    ),
    Fact(
        "user",
        "users",
        _users,
        r"gete?uid|chmod|chown|PermissionError",
        r"PermissionError|Permission denied|Operation not permitted",
        "run it as the other user, or have a mock raise the error, since root may open any file",
    ),
    Fact(
        "terminal",
        "terminals",
        _terminals,
        r"isatty|get_terminal_size|getpass|tcgetattr",
        r"Inappropriate ioctl|/dev/tty",
        "give the code a stream of its own in the test, in place of the process's",
    ),
    Fact(
        "umask",
        "umasks",
        _umasks,
        r"st_mode|ST_MODE|S_IMODE|filemode|umask",
        r"(?!)",
        "set the file's mode outright, or set the umask in the test",
    ),
    Fact(
        "command",
        "ways to start pytest",
        lambda: {Process(): "python -m pytest", Process(as_script=True): "pytest"},
        r"(?!)",
        r"(?!)",
        "only `python -m pytest` imports from the working folder, so install the project or add "
        "`pythonpath = .` to pytest's settings",
    ),
)
IMPORT_ERRORS = ("", "ImportError", "ModuleNotFoundError")
IN_WORKER = Conditions(in_worker=True)


def by_facts(case: Case, cause: str) -> Claim | None:
    claims = (_try(case, cause, fact) for fact in FACTS if _is_indicated(case, fact))
    return next(filter(None, claims), None)


def in_a_worker(case: Case, cause: str) -> Claim | None:
    sweep = Sweep(case, "alone, in an xdist worker")
    if not sweep.fails(IN_WORKER) or not (flip := sweep.find([IN_WORKER, Conditions()])):
        return None
    why = "A worker has a longer tmp_path, no terminal and variables of its own."
    advice = "make the test right in a worker too; a socket needs a short path, as from mkdtemp"
    factor = Factor("xdist", "in a worker", "without xdist")
    return flip.claim(cause, factor, why=why).advising(advice)


def _is_indicated(case: Case, fact: Fact) -> bool:
    if fact.name == "command":  # pytest's cache does not keep the exception.
        may_be_an_import = bool(case.logged and (case.logged.exception or "") in IMPORT_ERRORS)
        return may_be_an_import and case.passes_alone and case.executor.setup.runner == "pytest"
    failures: list[Failure | LoggedFailure | None] = [case.failure, case.logged]
    errors = (f"{each.exception}: {each.message}" for each in failures if each)
    return (
        case.hint.process in fact.values()
        or any((each.kind, each.name) == ("fact", fact.name) for each in case.reads)
        or (fact.name != "argv" and fact.is_mentioned(case.footprint))  # Its reads are all seen.
        or any(re.search(fact.errors, each) for each in errors)
    )


def _try(case: Case, cause: str, fact: Fact) -> Claim | None:
    values = {Conditions(process=process): words for process, words in fact.values().items()}
    sweep, tried = Sweep(case, f"with other {fact.label}"), list(values)
    if fact.name != "argv":  # The command line here depends on how a trial starts.
        flipping = (each for each in tried[1:] if sweep.fails(each) is (not case.fails_alone))
        tried = [*tried[:1], other] if (other := next(flipping, None)) else []
    if not (flip := sweep.find(tried)):
        return None
    fails, passes = (
        fact.values()[each.conditions.process or Process()] for each in (flip.failing, flip.passing)
    )
    places = [r.line for r in case.reads if (r.kind, r.name) == ("fact", fact.name) and r.line]
    factor = Factor(fact.name, fails, passes, places[0] if len(set(places)) == 1 else None)
    explain = None if factor.used_at else partial(lines.by_comparing, case, flip)
    return flip.claim(cause, factor, explain=explain).advising(
        f"{fact.advice}; then run the replay"
    )
