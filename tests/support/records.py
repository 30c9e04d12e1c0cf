"""Build the history's records in memory, for the rules of triage and trends."""

from itertools import count

from msgspec.structs import replace

from whyred.ci.history.model import Record
from whyred.ci.triage.model import Lineage
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Counts, Entry, Run, Signature, Status, Summary

FLAKE, BUG = Signature("TimeoutError", "no reply"), Signature("KeyError", "'total'")
TRUNK = Lineage(("base", *(f"b{n}" for n in range(1, 400))), ("a1", "a2"))
POLICY, CLOCK = TriageRules(), count()


def ran(commit, job="test", attempt=1, *, file=(), at=None, **tests):
    """Each test's value is a signature, None for a pass, or a whole entry."""
    entries = {
        name: value
        if isinstance(value, Entry)
        else Entry(
            name, Status.FAILED if value else Status.PASSED, signatures=(value,) if value else ()
        )
        for name, value in tests.items()
    }
    failed = sum(entry.status == Status.FAILED for entry in entries.values())
    summary = replace(Summary("r.xml", "junit", Counts(len(tests) - failed, failed)), **dict(file))
    run = Run(commit, job, attempt, at=next(CLOCK) if at is None else at)
    return Record(run, (summary,), entries)


def flaked(*commits, how=FLAKE, job="test", **more):
    return [
        record
        for commit in commits
        for record in (ran(commit, job, x=how, **more), ran(commit, job, 2, x=None, **more))
    ]
