"""Keep up the issues, fixes and quarantine of flaky tests, and the slow list."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from whyred.ci.quarantine.file import edit_quarantine
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.workflow import QuarantineManager, release_edits
from whyred.ci.shards import slow_file
from whyred.ci.shards.workflow import measured_slow_lists
from whyred.ci.trends import workflow as trends
from whyred.core.errors import UsageError
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.fixes import FixTracker
from whyred.forge.bot.issues import IssueTracker
from whyred.forge.bot.proposals import FileProposal, propose
from whyred.forge.bot.requests import request
from whyred.forge.bot.trunk_results import TrunkResults

MOST_SUGGESTED = 1000


def maintain(context: BotContext) -> None:
    if not (context.rules.issues or context.rules.proposals):
        return
    manager = QuarantineManager(scope := trends.HistoryScope(context.mirror.path, context.settings))
    issues, statuses = context.forge.own_issues(), manager.statuses()
    most, trunk = manager.rules.most_suggested, TrunkResults(context)
    tracker = IssueTracker(trunk, issues, statuses, trends.rank(scope, by_cost=True).tests)
    syntax = context.forge.owners_syntax
    suggested = manager.suggest("", MOST_SUGGESTED, apply=False, syntax=syntax)[0]
    suggested = tracker.without_resolved(suggested)
    fixes = FixTracker(trunk, issues, [*(each.id for each in suggested), *tracker.quarantined])
    fixed = fixes.with_state("proved")
    suggested = [each for each in suggested if each.id not in fixed]
    flaky = [test for test in tracker.tracked(suggested, most) if test not in fixed]
    if context.rules.issues:
        tracker.update(flaky, most, fixes.diagnoses, fixes.statuses)
    suggested = [replace(e, link=tracker.links.get(e.id, e.link)) for e in suggested[:most]]
    recovered = [test for test, each in tracker.quarantined.items() if each.passes >= each.needed]
    fixed += [test for test in recovered if tracker.has_passed_replay(test, fixes.diagnoses)]
    with ExitStack() as steps:  # They run last to first, each even if another has failed.
        steps.callback(request, context, fixes, flaky, [t for t in recovered if t not in fixed])
        steps.callback(fixes.propose, flaky, tracker.links)
        if context.rules.proposals:
            judged = manager.release(None, _never_replay, apply=False, fixed=fixed)
            propose(context, _quarantine_proposal(manager, suggested, statuses, judged), issues)
            if name := context.settings.slow.file:
                propose(context, _slow_list_proposal(context, name), issues)


def _never_replay(_: object) -> NoReturn:
    raise UsageError("the bot holds a token, so it runs no test")


def _quarantine_proposal(
    manager: QuarantineManager,
    suggested: Sequence[Quarantined],
    statuses: Sequence[EntryStatus],
    judged: Sequence[EntryStatus],
) -> FileProposal:
    released, removed = release_edits(statuses, judged)
    with tempfile.TemporaryDirectory(prefix="whyred-") as folder:
        copy = Path(folder, manager.path.name)
        if manager.path.exists():
            shutil.copy(manager.path, copy)
        edit_quarantine(copy, [*released, *suggested], removed)
        data = copy.read_bytes()
    kinds = {"Quarantine": suggested, "Put on probation": released, "Remove": removed}
    changes = [(what, entry.id) for what, entries in kinds.items() for entry in entries]
    return FileProposal("quarantine", "Update the quarantine", manager.rules.file, data, changes)


def _slow_list_proposal(context: BotContext, name: str) -> FileProposal:
    old = slow_file.read(context.mirror.path / name)
    new = measured_slow_lists(context.mirror.path, context.settings, old)
    before, after = ({(job, t) for job, tests in s.items() for t in tests} for s in (old, new))
    changes = [(f"Slow in {job}", test) for job, test in sorted(after - before)]
    changes += [(f"No longer slow in {job}", test) for job, test in sorted(before - after)]
    return FileProposal(
        "slow", "Update the list of slow tests", name, slow_file.encoded(new), changes
    )
