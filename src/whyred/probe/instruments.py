"""The instruments that a job asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from . import children, programs
from .footprint import Footprint, ImportFootprint
from .guest import Guest
from .instrument import Instrument
from .lineage import lineage
from .link import Job, scratch_path
from .own_code import OwnCode
from .recording.cases import Cases
from .recording.costs import Costs, MemoryLimit, MemoryMeter
from .recording.growth import Growth
from .recording.leftovers import Leftovers
from .recording.loops import LoopObserver, Loops
from .recording.reads import Reads
from .recording.reports import Reports
from .recording.resources import Allocations, Gauges
from .recording.steps import Steps
from .recording.thread_steps import ThreadSteps
from .recording.timer_reads import TimerReads
from .recording.touches import Touches
from .recording.traits import Traits
from .varying import zone
from .varying.ballast import Ballast
from .varying.clock import Clock
from .varying.file_times import FileTimes
from .varying.leftovers import LateLeftovers
from .varying.ordering import ordering
from .varying.process import set_facts
from .varying.seeds import FamilySeeds
from .varying.speed import Speed
from .varying.timing import Timing
from .varying.uptime import Uptime


class Instruments:
    def __init__(self, guest: Guest, job: Job) -> None:
        self.job = job
        self.all = list(self._make(guest, job)) if job["mode"] != "list" else []

    @contextmanager
    def around(self, test: str, *, is_victim: bool) -> Iterator[None]:
        with ExitStack() as stack:
            for each in self.all:
                stack.enter_context(
                    (each.around_victim if is_victim else each.around_earlier)(test)
                )
            yield

    def _make(self, guest: Guest, job: Job) -> Iterator[Instrument]:
        conditions, own, send = job["conditions"], OwnCode(job["root"]), guest.link.send
        meter = cache(lambda: MemoryMeter(guest))  # Two would reset each other's peak.
        if job["refuses_programs"]:
            programs.refuse(conditions.get("without", ()), partial(send, "program"))
        if "process" in conditions:
            with guest.unwatched():
                set_facts(conditions["process"])
        if "random_seed" in conditions or job["switch"] or job["record"] == "steps":
            lineage.follow(scratch_path(job, "lineage"))
        is_plain = job["mode"] == "plain"  # It must reach no more children than its command would.
        if "zone" in conditions:
            (zone.set_zone if is_plain else zone.set_machines_zone)(conditions["zone"])
        if "hash_seed" in conditions and not is_plain:
            children.pass_on("PYTHONHASHSEED", conditions["hash_seed"])
        yield from _of_clocks(job, own, send)
        if "random_seed" in conditions:
            yield FamilySeeds(conditions["random_seed"])
        if "ordering" in conditions:
            yield ordering(conditions["ordering"], own, send)
        if "leftovers_at" in conditions:
            yield LateLeftovers(own, conditions["leftovers_at"])
        if "ballast" in conditions:
            yield Ballast(**conditions["ballast"])
        if "timing" in conditions:
            yield Timing(conditions["timing"], own, scratch_path(job, "delayed"))
        recorders: dict[str, Callable[[], Instrument]] = {
            "steps": lambda: Steps(own, send, scratch_path(job, "steps")),
            "thread_steps": lambda: ThreadSteps(own, guest, scratch_path(job, "thread_steps")),
            "touches": lambda: Touches(own, send),
            "reads": lambda: Reads(job["root"], scratch_path(job, "reads"), send).with_arguments(),
            "traits": lambda: Traits(own, guest, scratch_path(job, "calls")),
            "reports": lambda: Reports(send),
            "leftovers": lambda: Leftovers(own, send),
            "gauges": lambda: Gauges(send),
            "allocations": lambda: Allocations(own, send),
        }
        if job["record"] in recorders:
            yield recorders[job["record"]]()
        elif job["record"] and job["record"] != "timer_reads":
            yield from _of_costs(guest, job, own, meter())
        if job["body"]:
            yield Cases(job["body"], own, send)
        if switch := job["switch"]:
            yield Steps(own, send, "", switch)
        if job["footprint"]:
            kind = ImportFootprint if job["victim_is_a_file"] else Footprint
            yield kind(job["root"], guest, scratch_path(job, "calls"))
        if job["memory_limit"]:  # Last, so that it speaks before the others report a test's end.
            yield MemoryLimit(guest, meter(), job["memory_limit"])


def _of_clocks(job: Job, own: OwnCode, send: Callable[[str, Any], None]) -> Iterator[Instrument]:
    conditions = job["conditions"]
    if "clock" in conditions:
        yield Clock(conditions["clock"], send, scratch_path(job, "clock"))
    if "uptime" in conditions:
        yield Uptime(conditions["uptime"])
    if "file_times" in conditions:
        yield FileTimes(conditions["file_times"], own)
    if "slowdown" in conditions:
        reads = TimerReads(own, follows=job["record"] == "timer_reads")
        yield Speed(conditions["slowdown"], reads, send)


def _of_costs(guest: Guest, job: Job, own: OwnCode, meter: MemoryMeter) -> Iterator[Instrument]:
    send = guest.link.send
    if job["record"] == "costs":
        yield Loops(meter, send, job["slices"], LoopObserver())
        yield Costs(guest, meter)
    else:
        growth = Growth(own, send, of_loop=job["record"] == "loop growth")
        yield Loops(
            meter, lambda *_: None, job["slices"], growth if growth.of_loop else LoopObserver()
        )
        yield growth
