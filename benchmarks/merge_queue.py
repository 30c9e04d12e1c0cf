"""Simulate the bot's queue, with its own rule for batches, beside two simpler ways to merge.

Prints Markdown; see docs/benchmarks.md. Times are in minutes.
"""

import random
import statistics
from dataclasses import dataclass, field

from whyred.core.setting_tables import BotRules
from whyred.forge.bot.evaluation import MOST_RERUNS
from whyred.forge.bot.queue.rules import Result, next_step

DAYS, PER_DAY, CI = 200, 100, 30
BAD, FLAKY = 0.05, 0.02  # Of changes that pass alone but break trunk, and of runs
FLAKY_TESTS = 5  # None is known to triage, which could otherwise excuse it.


@dataclass(eq=False)
class Change:
    asked: float
    is_bad: bool
    failures: set[object] = field(default_factory=set)
    retests: int = 0
    is_suspect: bool = False


class Simulation:
    def __init__(self, hours: int) -> None:
        self.random = chance = random.Random(24)
        times = (
            d * 1440 + chance.uniform(0, hours * 60) for d in range(DAYS) for _ in range(PER_DAY)
        )
        self.changes = [Change(at, chance.random() < BAD) for at in sorted(times)]
        self.now, self.waits = 0.0, list[float]()
        self.runs = self.breaks = self.ejected = 0

    def ci(self, batch: list[Change]) -> set[object]:
        """Return the failures of one run."""
        self.runs += 1
        flakes = {self.random.randrange(FLAKY_TESTS)} if self.random.random() < FLAKY else set()
        return {each for each in batch if each.is_bad} | flakes

    def end(self, change: Change, *, merges: bool) -> None:
        self.changes.remove(change)
        self.breaks += merges and change.is_bad
        self.ejected += not (merges or change.is_bad)
        self.waits += [self.now - change.asked] * merges

    def untested(self) -> None:
        self.now = self.changes[0].asked
        self.end(self.changes[0], merges=True)

    def one_at_a_time(self) -> None:
        self.now = max(self.now, self.changes[0].asked) + CI
        self.end(self.changes[0], merges=not self.ci(self.changes[:1]))

    def batches(self) -> None:
        start = max(self.now, self.changes[0].asked)
        batch = [each for each in self.changes[: BotRules().batch_size] if each.asked <= start]
        is_split, self.now = any(each.is_suspect for each in batch), start + CI
        ends = range(1, len(batch) + 1)
        runs = [self.ci(batch[:n]) if is_split or n == len(batch) else None for n in ends]
        for each in batch:
            each.is_suspect = False
        while batch:
            first, own = batch[0], runs[0] or set()
            is_alike = bool(own & first.failures) or first.retests >= MOST_RERUNS
            step = next_step(list(map(result_of, runs)), has_failed_alike=is_alike)
            if step == "split":
                first.retests += bool(own)
                for n, each in enumerate(batch):
                    each.is_suspect = True
                    each.failures.update(*filter(None, runs[n:]))
                return
            self.end(first, merges=step == "merge")
            batch, runs = (batch[1:], runs[1:]) if step == "merge" else ([], [])


def result_of(failures: set[object] | None) -> Result | None:
    return None if failures is None else "failed" if failures else "passed"


def main() -> None:
    columns = "Median wait", "90% within", "Broke trunk", "Ejected by a flake", "CI runs each"
    print(f"| Commands come in | Queue | {' | '.join(columns)} |\n{'| --- ' * 7}|")
    for hours in (24, 10):
        for way in ("untested", "one_at_a_time", "batches"):
            done = Simulation(hours)
            while done.changes:
                getattr(done, way)()
            deciles = statistics.quantiles(done.waits, n=10)
            waits = (f"{w:.0f} min" if w < 1440 else f"{w / 1440:.0f} days" for w in deciles[4::4])
            cells = *waits, done.breaks, done.ejected, f"{done.runs / DAYS / PER_DAY:.2f}"
            print(f"| {hours} h a day | {way.replace('_', ' ')} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
