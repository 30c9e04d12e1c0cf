"""Parse and compare the names of jobs and their shards."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from whyred.ci.history.model import Record

_SHARD_AND_RUNNER = re.compile(r", (\d+), (\d+)(?:, [^)]*)?\)")  # As in "test (slow, 2, 8, gpu)"
_SHARD_OF = re.compile(r"(?<![\d.])(\d{1,4})(?:/| of )(\d{1,4})(?![\d.])")
_SHARD_WORDS = re.compile(r"(?:shard|split|chunk|part|group|of)?\d*")
_WORD = re.compile(r"(?:[^\W_]|[.+#])+")


@lru_cache(maxsize=4096)
def family(job: str) -> str:
    """Return the name without whole numbers, which mostly number shards. See `same_job`."""
    return _without_numbers(_SHARD_AND_RUNNER.sub(")", job))


def same_job(job: str, candidates: Collection[str]) -> str | None:
    """Pick the counterpart of `job` among its family's jobs that ran a test on one commit.

    A test moves between shards but runs in only one, so several candidates are variants.
    """
    if job in candidates:
        return job
    if len(candidates) > 1:
        candidates = [c for c in candidates if _without_numbers(c) == _without_numbers(job)]
    return next(iter(candidates)) if len(candidates) == 1 else None


def matches(job: str, patterns: Iterable[str]) -> bool:
    """Match a job or its shards. `*` is the only wildcard, since names contain brackets."""
    return any(
        re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), job, re.S)
        or pattern == without_shard(job)
        or ("*" not in pattern and not re.search(r"\d", pattern) and family(pattern) == family(job))
        for pattern in patterns
    )


def without_shard(job: str) -> str:
    """Remove the suffix that `whyred run --shard` adds to a job's name."""
    return re.sub(r" \d+/\d+$", "", job)


@lru_cache(maxsize=4096)
def whole(job: str) -> str:
    """Remove the parts of a job's name that clearly number a shard."""
    name = _SHARD_OF.sub("", _SHARD_AND_RUNNER.sub(")", job))
    tidy = re.sub(r"[ ,-]*(?:\b(?:shard|split|chunk|part)\b *)?(?=[,)\]]|$)", "", name, flags=re.I)
    return job if name == job else " ".join(re.sub(r"\(\)|\[]", "", tidy).split()) or job


def with_shard(job: str, number: int, count: int) -> str:
    return job if _SHARD_OF.search(job) else f"{job} {number}/{count}"


def missing_shards(jobs: Collection[str]) -> dict[str, str]:
    """Describe each job whose names show missing shards, keyed by its first shard's name."""
    seen: dict[tuple[str, int], dict[int, str]] = {}
    for job in jobs:
        if found := _SHARD_AND_RUNNER.search(job) or _SHARD_OF.search(job):
            seen.setdefault((family(job), int(found[2])), {})[int(found[1])] = job
    return {
        shards[min(shards)]: f"{len(shards)} of its {count} shards"
        for (_, count), shards in seen.items()
        if max(shards) <= count > len(shards)
    }


def in_sequence(records: Iterable[Record]) -> list[Record]:
    """Sort oldest first, but by attempt within a build, as attempts arrive in any order."""
    records = sorted(records, key=lambda record: record.run.at)
    builds = list(dict.fromkeys(record.run.build for record in records))
    return sorted(records, key=lambda record: (builds.index(record.run.build), record.run.attempt))


def _without_numbers(job: str) -> str:
    return " ".join(w for w in _WORD.findall(job.lower()) if not _SHARD_WORDS.fullmatch(w))
