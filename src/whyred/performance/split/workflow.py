"""Carry out `whyred split`, which ends in a verified patch or a refusal."""

import os

from msgspec.structs import replace

from whyred.core.code.patching import apply_fix
from whyred.core.errors import ConnectionRefused, OutOfBudget
from whyred.core.ids import file_of
from whyred.performance.split.choosing import LoopChooser
from whyred.performance.split.subject import Subject, find_subject
from whyred.trials.executor import Progress, TrialExecutor
from whyred.trials.model.conditions import Line
from whyred.trials.model.splits import Offer, Refusal, Refused, Split
from whyred.trials.model.suite import Setup
from whyred.trials.resources.servers.drift import ServerChanged


def split(setup: Setup, test: str, progress: Progress) -> Split:
    """Split the test. Only its file is collected, unless other files import from it."""
    setup, file = replace(setup, definitions=True), file_of(test)
    has_paths = any(os.path.exists(file_of(argument)) for argument in setup.arguments)
    if os.path.isfile(file) and not has_paths:
        narrow = replace(setup, arguments=(os.path.abspath(file), *setup.arguments))
        return _split(narrow, test, progress, may_widen=True)
    return _split(setup, test, progress, may_widen=False)


def with_patch_applied(done: Split) -> Split:
    if not isinstance(offer := done.result, Offer):
        return done
    return replace(done, result=replace(offer, fix=apply_fix(offer.fix)))


def _split(setup: Setup, test: str, progress: Progress, *, may_widen: bool) -> Split:
    subject: Subject | None = None
    result: Offer | Refusal
    importers: list[str] = []
    with TrialExecutor(setup, progress) as executor:
        try:
            executor.collect()
            subject = find_subject(test, executor)
            importers = subject.importers() if may_widen else []
            if not importers:
                result = LoopChooser(subject).offer()
        except Refused as refused:
            assert subject
            result = Refusal(refused.reason, subject.line(refused.line), refused.message)
        except (OutOfBudget, KeyboardInterrupt) as stop:
            why = "The budget ran out" if isinstance(stop, OutOfBudget) else "It was interrupted"
            message = f"{why} before a split was verified."
            importers, result = [], Refusal("stopped", _first_line(subject, test), message)
        except ServerChanged as change:
            result = Refusal("server", _first_line(subject, test), str(change))
        except ConnectionRefused as server:
            result = _not_allowed(str(server), _first_line(subject, test))
    for outcome in executor.servers.refusals.values():  # A refused connection voids any result.
        result = _not_allowed(outcome.refused, _first_line(subject, test))
    if importers:
        wider = replace(
            setup, arguments=(*importers, *setup.arguments), budget=executor.budget.left
        )
        return _split(wider, test, progress, may_widen=False)
    name = subject.name if subject else test
    return Split(name, result, tuple(executor.notes), executor.trials, executor.budget.spent)


def _first_line(subject: Subject | None, test: str) -> Line:
    return subject.line(subject.function.lineno) if subject else Line(file_of(test), 1)


def _not_allowed(server: str, line: Line) -> Refusal:
    return Refusal("server", line, f"The split test would use {server}, so we could not verify it.")
