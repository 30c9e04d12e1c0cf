"""Classify a job that failed outside any test. It always blocks, as tests may not have run."""

from collections.abc import Sequence

from whyred.ci.history.commit_results import has_finished, unexplained_log
from whyred.ci.history.model import Record
from whyred.ci.triage.model import Ruling, short
from whyred.ci.triage.rules.trunk import Trunk
from whyred.reports.contents import ENDINGS, Ending
from whyred.reports.similarity import is_uninformative, normalized

BY_CHANCE = ("timeout", "signal", "memory", "test")  # One such ending may be chance.


def rule_on_ending(ending: Ending, attempts: Sequence[Record], trunk: Trunk) -> Ruling:
    what = ENDINGS[ending.kind]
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
        evidence = f"{what}, as it did {at}. So nothing shows whether the change works."
        return Ruling("unknown", evidence, "await", (commit,))
    if not any(map(has_finished, theirs)):
        return Ruling("unknown", f"{what}. It did not finish {at}, either.", "retry", (commit,))
    repeats = sum(_ends_alike(record, ending) for record in attempts)
    how_often = f" in {repeats} attempts" if repeats > 1 else ""
    evidence = f"{what}{how_often}. It ran to its end {at}."
    is_sure = is_base and ending.kind != "exit" and (repeats > 1 or ending.kind not in BY_CHANCE)
    if is_sure:
        return Ruling("new", evidence, "fix", (commit,))
    return Ruling("unknown", evidence, "retry", (commit,))


def _ends_alike(record: Record, ending: Ending) -> bool:
    other = (file := unexplained_log(record)) and file.ending
    if not other or other.kind == "exit" or is_uninformative(other.line):
        return False
    return (other.kind, normalized(other.line)) == (ending.kind, normalized(ending.line))
