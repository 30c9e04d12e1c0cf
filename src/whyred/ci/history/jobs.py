"""Jobs, their shards and their attempts."""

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
    """The name without whole numbers. They are mostly shards; `same_job` deals with the rest."""
    return _without_numbers(_SHARD_AND_RUNNER.sub(")", job))


def same_job(job: str, candidates: Collection[str]) -> str | None:
    """Of the family's jobs that ran a test on some commit, the one that stands for `job`.

    A test moves between shards, but is in only one. If several ran it, they are variants.
    """
    if job in candidates:
        return job
    if len(candidates) > 1:
        candidates = [c for c in candidates if _without_numbers(c) == _without_numbers(job)]
    return next(iter(candidates)) if len(candidates) == 1 else None


def matches(job: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special, since names hold brackets. A name also stands for its shards."""
    return any(
        re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), job, re.S)
        or pattern == without_shard(job)
        or ("*" not in pattern and not re.search(r"\d", pattern) and family(pattern) == family(job))
        for pattern in patterns
    )


def without_shard(job: str) -> str:
    """The name before `whyred run --shard` added to it."""
    return re.sub(r" \d+/\d+$", "", job)


@lru_cache(maxsize=4096)
def whole(job: str) -> str:
    """The name without what plainly numbers a shard."""
    name = _SHARD_OF.sub("", _SHARD_AND_RUNNER.sub(")", job))
    tidy = re.sub(r"[ ,-]*(?:\b(?:shard|split|chunk|part)\b *)?(?=[,)\]]|$)", "", name, flags=re.I)
    return job if name == job else " ".join(re.sub(r"\(\)|\[]", "", tidy).split()) or job


def with_shard(job: str, number: int, count: int) -> str:
    return job if _SHARD_OF.search(job) else f"{job} {number}/{count}"


def missing_shards(jobs: Collection[str]) -> dict[str, str]:
    """By one of its shards, how many of a job's have reported, where the names tell."""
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
    """Oldest first. Within a build the numbers count, as attempts are ingested in any order."""
    records = sorted(records, key=lambda record: record.run.at)
    builds = list(dict.fromkeys(record.run.build for record in records))
    return sorted(records, key=lambda record: (builds.index(record.run.build), record.run.attempt))


def _without_numbers(job: str) -> str:
    return " ".join(w for w in _WORD.findall(job.lower()) if not _SHARD_WORDS.fullmatch(w))
