"""Test times and shard plans. Plan files store these, so field names must not change."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

PLAN_FILE = "plan.json"
SlowMode = Literal["skip", "only", "include"]
MOST_SHARDS = 10_000


class Measurement(Struct, frozen=True):
    seconds: float
    memory: int = 0  # Bytes; 0 if it was never measured


class Shard(Struct, frozen=True):
    seconds: Annotated[float, Meta(ge=0, le=1e12)]
    memory: int | None
    tests: int
    units: tuple[str, ...]  # Files, and the functions and cases of those that were split


class Plan(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    shards: Annotated[tuple[Shard, ...], Meta(min_length=1, max_length=MOST_SHARDS)]
    lower_bound: float = 0.0  # On the seconds of the longest shard
    slow: tuple[str, ...] = ()


class MemoryWarning(Struct, frozen=True):
    """A test that needs more memory than a job's runner has."""

    job: str
    size: int
    test: str
    memory: int
    measured_in: str
