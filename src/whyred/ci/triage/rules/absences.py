"""Report the jobs, shards and tests that should have results and have none."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from whyred.ci.history import jobs
from whyred.ci.history.model import Record
from whyred.ci.triage.model import ChangeFacts, Ruling, Step, Triaged, short
from whyred.ci.triage.rules.expected import absent_jobs
from whyred.ci.triage.rules.lost import unexplained
from whyred.ci.triage.rules.trunk import Trunk
from whyred.core.setting_tables import TriageRules

MOST_NAMED = 10


def absences(
    commit: str,
    own: Mapping[str, Sequence[Record]],
    trunks: Mapping[str, Trunk],
    policy: TriageRules,
    change: ChangeFacts,
) -> Iterator[Triaged]:
    def absence(job: str, evidence: str) -> Triaged:
        return Triaged(job, None, "", Ruling("unknown", evidence, "ingest"))

    required = [pattern for pattern in policy.required_jobs if pattern not in own]
    for pattern in required:
        if not any(jobs.matches(job, [pattern]) for job in own):
            yield absence(pattern, "It has not reported.")
    if not (own or required):
        yield absence("", f"The history has no results for {short(commit)}.")
    now = min((record.run.at for attempts in own.values() for record in attempts), default=0)
    for job, reason in absent_jobs(own, change.recent_jobs, change.edits or (), now):
        yield absence(job, f"It has not reported. {reason}")
    for job, some in jobs.missing_shards(own).items():
        near = filter(None, map(trunks[job].records.get, trunks[job].before))
        shown = [{record.run.job for record in records} for records in near]
        # A name that trunk has never had with all its shards may only look like a shard's.
        is_usual = not shown or any(len(s) > 1 and not jobs.missing_shards(s) for s in shown)
        is_planned = any(file.sharding for file in own[job][-1].files)
        is_asked_alone = job in policy.required_jobs
        if ((is_usual or is_planned) and not is_asked_alone) or jobs.matches(job, required):
            yield absence(job, f"Only {some} have reported.")
    digests = defaultdict[str, dict[str, str]](dict)
    for job, attempts in own.items():
        for file in attempts[-1].files:
            if file.sharding:
                digests[jobs.without_shard(job)][file.sharding.digest] = job
    for job in (job for job, found in digests.items() if len(found) > 1):
        evidence = "Its shards followed different plans, or collected different tests."
        yield absence(job, f"{evidence} A test may be in none of them.")


def lost_tests(change: ChangeFacts) -> Iterator[Triaged]:
    for lost in change.lost:
        if tests := unexplained(lost):
            named = ", ".join(tests[:MOST_NAMED]) + (", ..." if tests[MOST_NAMED:] else "")
            what = "1 test" if len(tests) == 1 else f"{len(tests):,} tests"
            why = "the change does not remove or rename them"
            if lost.edits is None:
                why = "git lacks that commit, so we cannot tell whether the change removes them"
            evidence = f"Its reports are missing {what} of {short(lost.commit)}, and {why}: {named}"
            step: Step = "fetch" if lost.edits is None else "restore"
            yield Triaged(lost.job, None, "", Ruling("unknown", evidence, step, (lost.commit,)))
