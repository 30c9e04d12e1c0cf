"""Plan the repeat of a failure in the order in which it first happened."""

from collections.abc import Collection, Sequence

from whyred.reports.run_record import Worker

Lines = dict[str, list[int]]  # The slots that each process is to run, by the name of the process


def lines_to(suspects: Collection[int], workers: Sequence[Worker]) -> Lines:
    """Return what each process ran, up to the last of the suspects that failed in it."""
    lines, waiting = {}, set(suspects)
    for worker in workers:
        ran = [each for each in worker.executions if each.slot >= 0]
        failed = [each.slot for each in ran if each.outcome == "failed" and each.slot in waiting]
        if failed:
            # With `--dist each`, a suspect's pass in another worker must not count as its cure.
            own = (each.slot for each in ran if each.slot in failed or each.slot not in suspects)
            slots = list(dict.fromkeys(own))
            lines[worker.name] = slots[: slots.index(failed[-1]) + 1]
            waiting.difference_update(failed)
    return lines


def on_workers(lines: Lines, usual: int) -> tuple[Lines, list[str]]:
    """Return the lines by their new workers, and the flags that make xdist run them at once.

    A worker keeps its name, which tests can see, unless it was started to replace a dead one.
    """
    names = [f"gw{number}" for number in range(max(usual, len(lines)))]
    free = (name for name in names if name not in lines)
    placed = {name if name in names else next(free): line for name, line in lines.items()}
    count = max(map(names.index, placed)) + 1
    flags = [f"-n{count}", f"--maxprocesses={count}", "--dist=each", "--max-worker-restart=0"]
    return placed, flags
