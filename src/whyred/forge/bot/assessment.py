"""Combine a triage with the forge's checks, to tell what has ended from what is still to come."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from whyred.ci.history import jobs
from whyred.ci.triage.model import BLOCKING, Ruling, Triage, Triaged
from whyred.core.setting_tables import TriageRules
from whyred.forge.bot.model import Assessment
from whyred.forge.model import FAILURES, Check, CheckSnapshot

ANY_JOB = "a first job"


def assess(done: Triage, snapshot: CheckSnapshot, policy: TriageRules) -> Assessment:
    checks = [each for each in snapshot.checks if not jobs.matches(each.name, policy.unstable_jobs)]
    waiting = [each.name for each in checks if each.conclusion == "pending"]
    pending, shown, failures = set(snapshot.pending), {each.name for each in snapshot.checks}, []
    for each in done.failures:
        # Its job is running again, or was cancelled for a build that has other jobs.
        is_replaced = each.ruling.kind == "cancelled" and shown and each.job not in shown
        if each.ruling.step == "ingest":
            if not _is_accounted_for(each.job, snapshot.checks):
                waiting.append(each.job or ANY_JOB)
        elif each.job not in pending and not is_replaced:
            failures.append(each)
    explained = {each.job for each in failures} | pending
    red = {each.name: each for each in checks if each.conclusion in FAILURES}
    unexplained = [_unexplained(each) for name, each in red.items() if name not in explained]
    blocking, excused = ([f for f in failures if f.blocks == side] for side in (True, False))
    blocking = sorted([*blocking, *unexplained], key=lambda each: BLOCKING.index(each.ruling.kind))
    ended = replace(done, failures=(*blocking, *excused))
    return Assessment(ended, tuple(dict.fromkeys(waiting)), snapshot)


def is_green(snapshot: CheckSnapshot, required: Sequence[str], policy: TriageRules) -> bool:
    """Return whether the `required` jobs, or else all jobs, passed. Nothing is excused."""
    checks = [each for each in snapshot.checks if not jobs.matches(each.name, policy.unstable_jobs)]
    checks = [each for each in checks if not required or jobs.matches(each.name, required)]
    names = [each.name for each in checks]
    passed = [each.name for each in checks if each.conclusion == "passed"]
    return (
        all(any(jobs.matches(name, [pattern]) for name in passed) for pattern in required)
        and not jobs.missing_shards(names)
        and {"passed"} <= {each.conclusion for each in checks} <= {"passed", "skipped"}
    )


def inherits_red(
    snapshot: CheckSnapshot, earlier: Iterable[CheckSnapshot], policy: TriageRules
) -> bool:
    """Return whether a job that the commit did not run had not passed on the commits before it."""
    settled = {each.name for each in snapshot.checks if each.conclusion == "passed"}
    for older in earlier:
        fresh = [c for c in older.checks if c.name not in settled and c.conclusion != "skipped"]
        fresh = [c for c in fresh if not jobs.matches(c.name, policy.unstable_jobs)]
        if any(each.conclusion not in ("passed", "cancelled") for each in fresh):
            return True
        settled |= {each.name for each in fresh if each.conclusion == "passed"}
    return False


def _is_accounted_for(job: str, checks: Sequence[Check]) -> bool:
    """Return whether the forge shows why a job has no results."""
    if not job:
        return bool(checks)
    own = [each.conclusion for each in checks if jobs.matches(each.name, [job])]
    return "pending" in own or set(own) == {"skipped"}


def _unexplained(check: Check) -> Triaged:
    if check.conclusion == "cancelled":
        return Triaged(check.name, None, "", Ruling("cancelled", "It was cancelled.", "retry"))
    evidence = "The forge shows it as failed, and no report or log says why."
    return Triaged(check.name, None, "", Ruling("unknown", evidence, "retry"))
