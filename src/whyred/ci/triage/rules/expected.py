"""Infer which jobs should run on a change from those that ran on trunk."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile

from whyred.ci.history import jobs
from whyred.ci.triage.model import FileDiff, Push, RecentJobs

CI_FILES = re.compile(
    r"\.(github|gitea|forgejo)/workflows/|\.(circleci|buildkite|woodpecker|gitlab)"
    r"|(.*/)?(Jenkinsfile|azure-pipelines)"
)
NOT_A_JOB = re.compile(r"#|sh |(- )?(run|uses|needs|if|script|working-directory|path)s?:")
STARTS_A_VALUE, ENDS_A_VALUE = r"""(?:^|[-:] |[\[{,("'])\s*""", r"""\s*(?=$|[:,\])}"'#])"""
LONGEST_DELAY = 4 * 3600  # Seconds after a push's first job; a later one was scheduled.
MAY_BE_RUNNING = 3600  # Seconds after a push
ALWAYS, USUALLY = 0.9, 0.8  # Shares of pushes, which allow for a lost report
ENOUGH_CHANGES = 3  # A job that this many changes lack is taken to run only on trunk.


def absent_jobs(
    reported: Collection[str], recent_jobs: RecentJobs, edits: Sequence[FileDiff], now: float
) -> Iterator[tuple[str, str]]:
    """Yield each expected job that has not reported, with the reason to expect it."""
    present = set(map(jobs.whole, reported))
    areas = _areas(edit.path for edit in edits)
    for job in sorted({name for push in recent_jobs.pushes for name in push.jobs} - present):
        if _runs_on_changes(job, recent_jobs) and not _is_removed(job, present, edits):
            pushes = _since_it_began(job, recent_jobs.pushes, now)
            if reason := _why_expected(job, pushes, areas):
                yield job, reason


def _runs_on_changes(job: str, recent_jobs: RecentJobs) -> bool:
    """Guess whether the job runs on changes. One without tests is likely a deployment."""
    if any(job in other for other in recent_jobs.other_changes):
        return True
    return job in recent_jobs.with_tests and len(recent_jobs.other_changes) < ENOUGH_CHANGES


def _is_removed(job: str, present: Collection[str], edits: Sequence[FileDiff]) -> bool:
    """Return whether the change takes the job's name or matrix entry out of a CI file."""

    def is_lost(part: str) -> bool:
        configs = (edit for edit in edits if CI_FILES.match(edit.path))
        return any(_mentions(part, edit.removed) > _mentions(part, edit.added) for edit in configs)

    name, *values = _phrases(job)
    if name not in (_phrases(other)[0] for other in present) and is_lost(name):
        return True
    # A matrix value says something only if other jobs of that matrix did run.
    if not (siblings := [other for other in present if _words(other)[:1] == _words(job)[:1]]):
        return False
    shared = {part for other in siblings for part in (*_phrases(other), *_words(other))}
    if own := {*values, *_words(job)} - shared:
        return any(map(is_lost, own))
    return bool(values) and all(map(is_lost, values))


def _phrases(job: str) -> list[str]:
    """Split `CI / Unit tests (ubuntu-22.04, 3.11)` into the job's name and its matrix values."""
    phrases = map(str.strip, re.split(r"[(),]", job.partition(" / ")[2] or job))
    return list(filter(None, phrases)) or [job]


def _words(job: str) -> list[str]:
    return re.findall(r"[\w.]+", " ".join(_phrases(job)))


def _mentions(part: str, text: str) -> int:
    """Count the part where it is a whole key or value, and not in a step or a dependency."""
    whole = re.compile(STARTS_A_VALUE + re.escape(part) + ENDS_A_VALUE)
    lines = (line.strip() for line in text.splitlines())
    return sum(len(whole.findall(line)) for line in lines if not NOT_A_JOB.match(line))


def _since_it_began(job: str, pushes: Sequence[Push], now: float) -> list[Push]:
    """Return the pushes since the job was added, oldest first, except one it may be running on."""
    known = list(dropwhile(lambda push: job not in push.jobs, reversed(pushes)))
    if len(known) < len(pushes) and not any(map(CI_FILES.match, known[0].paths)):
        known = list(reversed(pushes))  # No CI edit added it there, so it existed earlier too.
    without = list(takewhile(lambda push: job not in push.jobs, pushes))
    if without and any(map(CI_FILES.match, without[-1].paths)):
        return []  # That push has removed or renamed it.
    newest = known[-1]
    may_be_running = job not in newest.jobs and now - newest.at < MAY_BE_RUNNING
    return known[:-1] if may_be_running and known[2:] else known


def _why_expected(job: str, pushes: Sequence[Push], areas: frozenset[str]) -> str | None:
    """Return why the job is expected, allowing for path filters, or None if it is not."""
    ran = [(_areas(p.paths), p.jobs.get(job, float("inf")) - p.at < LONGEST_DELAY) for p in pushes]
    for touched in {touched for touched, did in ran if did and touched and touched <= areas}:
        alike = [did for other, did in ran if touched <= other]
        if len(alike) > 1 and sum(alike) >= USUALLY * len(alike) and alike[-1]:
            return f"It runs on trunk when {min(touched)} changes."
    is_filtered_out = any(areas and areas <= touched and not did for touched, did in ran)
    count = sum(did for _, did in ran)
    if ran and count >= ALWAYS * len(ran) and ran[-1][1] and not is_filtered_out:
        return f"It ran on {count} of the last {len(ran)} trunk commits that have results."
    return None


def _areas(paths: Iterable[str]) -> frozenset[str]:
    """Reduce paths to their folders, at most two deep. Top-level files stand for themselves."""
    return frozenset("/".join(path.split("/")[:-1][:2]) or path for path in paths)
