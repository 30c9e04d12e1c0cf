"""Turn a triage into the states that pages show. Nothing else judges a run."""

from collections.abc import Iterable, Mapping, Sequence
from sys import intern

from msgspec.structs import replace

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.triage import render
from whyred.ci.triage.model import Class, Triage, Triaged
from whyred.core.text import count
from whyred.forge.model import Check, CheckSnapshot
from whyred.frontends.web.overview.model import DECISIVE, STATES, JobVerdict, State, Verdict

STATE_OF: dict[Class, State] = {
    "new": "failed",
    "unknown": "failed",
    "cancelled": "cancelled",
    "infra": "infra",
    "broken-trunk": "excused",
    "flaky": "flaky",
    "quarantined": "excused",
    "unstable": "excused",
}


def state_of(failure: Triaged, *, is_on_trunk: bool) -> State:
    kind = failure.ruling.kind
    if kind == "unknown" and not (failure.test or failure.error):  # Results are missing.
        return "unknown"
    # That a breakage is older excuses a change, but not trunk.
    return "failed" if kind == "broken-trunk" and is_on_trunk else STATE_OF[kind]


def verdict_of(
    done: Triage, waiting: Sequence[str], own: Sequence[Record], *, is_on_trunk: bool
) -> Verdict:
    failures, retried = (grouped(some, lambda f: f.job) for some in (done.failures, done.retried))
    records = grouped(own, lambda record: record.run.job)
    by_job = {}
    for job in dict.fromkeys((*done.jobs, *filter(None, failures), *waiting)):
        found = _job_verdict(failures[job], retried[job], is_on_trunk)
        found = JobVerdict("pending") if job in waiting and found.state != "failed" else found
        by_job[job] = replace(found, at=min((r.run.at for r in records[job]), default=None))
    state = worst(each.state for each in by_job.values())
    headline = render.headline(done)
    if state == "failed" and not done.blocks:
        red = sum(len(each.tests) for each in by_job.values() if each.state == "failed")
        headline = f"Trunk is still red here: {count(red, 'failure')} from an earlier commit."
    failing = (r for r in own if r.has_failures or any(file.ending for file in r.files))
    red_at = min((r.run.at for r in failing if by_job[r.run.job].state == "failed"), default=None)
    return Verdict(state, headline, done.blocks, done.base, by_job, tuple(waiting), red_at)


def _job_verdict(failures: list[Triaged], retried: list[Triaged], is_on_trunk: bool) -> JobVerdict:
    by_state = grouped(failures, lambda each: state_of(each, is_on_trunk=is_on_trunk))
    unproven = _tests(by_state["flaky"])
    by_state["flaky"] += retried
    if not any(by_state.values()):
        return JobVerdict("passed")
    state = worst(each for each, some in by_state.items() if some)
    shown = by_state[state]
    return JobVerdict(
        state,
        _tests(shown),
        tuple(intern(each.error or each.ruling.evidence * (not each.test)) for each in shown),
        _tests(each for each in shown if is_on_trunk and each.ruling.kind == "new"),
        _tests(each for each in shown if each.ruling.kind == "broken-trunk"),
        unproven,
        is_partial=any(not each.test for each in failures),
    )


def _tests(failures: Iterable[Triaged]) -> tuple[str, ...]:
    """Intern the names, since a breakage repeats them on commit after commit."""
    return tuple(intern(each.test or "") for each in failures)


def worst(states: Iterable[State]) -> State:
    return min(states, key=STATES.index, default="unknown")


def merge_shards(by_job: Mapping[str, JobVerdict]) -> dict[str, JobVerdict]:
    shards = grouped(by_job, jobs.whole)
    return {job: _merged([by_job[name] for name in names]) for job, names in shards.items()}


def _merged(shards: list[JobVerdict]) -> JobVerdict:
    if not shards[1:]:
        return shards[0]
    state = worst(each.state for each in shards)
    shown = [each for each in shards if each.state == state]
    return JobVerdict(
        state,
        sum((each.tests for each in shown), ()),
        sum((each.errors for each in shown), ()),
        sum((each.new for each in shown), ()),
        sum((each.old for each in shown), ()),
        sum((each.unproven for each in shards), ()),
        max((each.at for each in shards if each.at is not None), default=None),
        any(each.is_partial or each.state not in DECISIVE for each in shards),
    )


def still_running(
    snapshot: CheckSnapshot, own: Sequence[Record], done: Triage, *, is_on_trunk: bool
) -> CheckSnapshot:
    """Drop the pending jobs that have reported since. Trunk also stays red during a retry."""
    red = {
        f.job for f in done.failures if is_on_trunk and state_of(f, is_on_trunk=True) == "failed"
    }

    def has_ended(check: Check) -> bool:
        since = check.started or snapshot.at
        return check.name in red or any(r.run.job == check.name and r.run.at > since for r in own)

    kept = (c for c in snapshot.checks if c.conclusion != "pending" or not has_ended(c))
    return replace(snapshot, checks=tuple(kept))
