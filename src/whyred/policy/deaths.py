"""The class of a job that failed outside any test. It always blocks: tests may not have run."""

from collections.abc import Sequence

from whyred.model.history import Ending, Kind, Record, Summary
from whyred.model.triage import Ruling, short
from whyred.policy.trunk import Trunk
from whyred.search.likeness import says_nothing, steady

WHAT: dict[Kind, str] = {
    "test": "A test failed, and no report names it",
    "build": "The build failed",
    "timeout": "The job ran out of time",
    "signal": "A signal ended the job",
    "memory": "The job ran out of memory",
    "cancelled": "The job was cancelled",
    "infra": "The machine or a service failed",
    "error": "The job failed outside any test",
    "exit": "The job failed, and its log does not say why",
}
BY_CHANCE = ("timeout", "signal", "memory", "test")  # One of these proves nothing of the change.


def telling_file(record: Record) -> Summary | None:
    """The log with an ending that the run's failing tests do not account for."""
    accounted = ("test", "exit") if record.has_failures else ()
    return next((f for f in record.files if f.ending and f.ending.kind not in accounted), None)


def rule_on_ending(ending: Ending, attempts: Sequence[Record], trunk: Trunk) -> Ruling:
    what = WHAT[ending.kind]
    if ending.kind == "cancelled" or ending.kind == "infra":
        return Ruling(ending.kind, f"{what}.", "retry")
    theirs = trunk.nearest_runs()
    if not theirs:
        return Ruling(
            "unknown", f"{what}. It has no result at or shortly before the base.", "retry"
        )
    commit = theirs[0].run.commit
    is_base = commit == trunk.lineage.base
    at = f"at the base, {short(commit)}" if is_base else f"at {short(commit)}, before the base"
    if any(_ends_alike(record, ending) for record in theirs):
        evidence = f"{what}, as it did {at}. So nothing shows whether the change is sound."
        return Ruling("unknown", evidence, "rebase", (commit,))
    if not any(record.is_whole and not telling_file(record) for record in theirs):
        return Ruling("unknown", f"{what}. It did not finish {at}, either.", "retry", (commit,))
    repeats = sum(_ends_alike(record, ending) for record in attempts)
    evidence = f"{what}{f' in {repeats} attempts' * (repeats > 1)}. It ran to its end {at}."
    is_sure = is_base and ending.kind != "exit" and (repeats > 1 or ending.kind not in BY_CHANCE)
    return Ruling(
        "new" if is_sure else "unknown", evidence, "fix" if is_sure else "retry", (commit,)
    )


def _ends_alike(record: Record, ending: Ending) -> bool:
    other = (file := telling_file(record)) and file.ending
    if not other or other.kind == "exit" or says_nothing(other.line):
        return False
    return (other.kind, steady(other.line)) == (ending.kind, steady(ending.line))
