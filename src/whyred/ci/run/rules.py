"""Decide how often `run` tries a failing test again, and in which orders."""

from collections.abc import Collection, Sequence

from whyred.core.search import odds
from whyred.reports.run_record import Precedent, Worker

MOST_RETRIES = 30  # For a known flake, unless the user asks for more
FEWEST_REPEATS, MOST_REPEATS = 3, 10  # Each of them can take as long as the run itself.


def retries(asked: int, known: Precedent) -> int:
    """Return how often to run a failing test alone. A known flake gets more than was asked."""
    if not known.failed or known.is_broken:
        return asked
    return max(asked, _to_rule_out_chance(known, MOST_RETRIES) or MOST_RETRIES)


def repeats(known: Precedent) -> int:
    """Return how often a test that passes alone must fail again in its own order."""
    if known.is_broken:
        return 1
    needed = _to_rule_out_chance(known, MOST_REPEATS) if known.failed else None
    return max(FEWEST_REPEATS, needed or 0)


def _to_rule_out_chance(known: Precedent, most: int) -> int | None:
    """Return the failures that must follow the first, or None if `most` would prove nothing."""
    rate = odds.Tally(known.failed, known.runs)
    chances = (
        (more, odds.tail(odds.Tally(more + 1, more + 1), rate)) for more in range(1, most + 1)
    )
    return next((more for more, chance in chances if chance < odds.FALSE_CLAIMS), None)


Orders = dict[str, list[int]]  # The slots that each process is to run, by the name of the process


def orders_up_to(suspects: Collection[int], workers: Sequence[Worker]) -> Orders:
    """Return what each process ran, up to the last of the suspects that failed in it."""
    orders, waiting = {}, set(suspects)
    for worker in workers:
        ran = [each for each in worker.executions if each.slot >= 0]
        failed = [each.slot for each in ran if each.outcome == "failed" and each.slot in waiting]
        if failed:
            # With `--dist each`, a suspect's pass in another worker must not count as its cure.
            own = (each.slot for each in ran if each.slot in failed or each.slot not in suspects)
            slots = list(dict.fromkeys(own))
            orders[worker.name] = slots[: slots.index(failed[-1]) + 1]
            waiting.difference_update(failed)
    return orders


def on_workers(orders: Orders, usual: int) -> tuple[Orders, list[str]]:
    """Return the orders by their new workers, and the flags that make xdist run them at once.

    A worker keeps its name, which tests can see, unless it was started to replace a dead one.
    """
    names = [f"gw{number}" for number in range(max(usual, len(orders)))]
    free = (name for name in names if name not in orders)
    placed = {name if name in names else next(free): order for name, order in orders.items()}
    count = max(map(names.index, placed)) + 1
    flags = [f"-n{count}", f"--maxprocesses={count}", "--dist=each", "--max-worker-restart=0"]
    return placed, flags
