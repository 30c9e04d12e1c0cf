"""Choose the delays worth trying, from the lines that each thread, task and process ran."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from whyred.trials.model.conditions import Delay, Delayed, Line
from whyred.trials.model.records import ThreadStep

# A delay must stay short of what a sound test would wait for, or every timeout would be a race.
BRIEF, LONGEST = 0.03, 5.0
MARGIN = 1.5  # Over a sleep that the delayed code may be expected to beat
LONGER = (0.3, 1.2)  # For a test that is known both to pass and to fail
SHORT_TIMEOUT = re.compile(r"(\.join\(|\.wait\(|timeout=)(0?\.[01]\d*)")
OFTEN, FLEETING = 50, 0.002  # Times and seconds, for a line that matters late in a loop
DELAYED: dict[str, Delayed] = {"runs": "thread", "awaits": "task", "starts a child": "child"}
IN_A_CHILD, IN_A_PARENT, ALONE = 3, 4, 5  # Tiers of lines with no other thread or task beside them
STRIDE = 4  # Lines


def delays(
    steps: tuple[ThreadStep, ...], *, is_flaky: bool, is_slow: bool, has_pool: bool
) -> Iterator[Delay]:
    """Yield the likeliest first."""
    by_line: dict[tuple[Line, str], list[ThreadStep]] = defaultdict(list)
    for step in steps:
        by_line[step.line, step.does].append(step)
    has_children = any(step.process for step in steps)
    tiers = {key: _tier(group, has_children) for key, group in by_line.items()}
    worth = [key for key, tier in tiers.items() if key[1] != "sleeps" and tier < ALONE]
    # A delay also holds back the lines after it, so a few that are far apart cover the most.
    turns = {
        key: n % STRIDE if is_slow and tiers[key] >= IN_A_CHILD else 0
        for n, key in enumerate(worth)
    }
    ranked = [by_line[key] for key in sorted(worth, key=lambda key: (turns[key], tiers[key]))]
    sleeps = [step for step in steps if step.does == "sleeps"]
    sleeps += filter(None, map(_as_sleep, steps))

    def delay(group: list[ThreadStep], seconds: float, times: int = 1) -> Delay:
        return Delay(group[0].line, DELAYED[group[0].does], round(min(seconds, LONGEST), 3), times)

    for group in ranked:
        runners = {_runner(step) for step in group}
        # In the run that we recorded, one worker of a pool may have taken every task.
        is_pooled = has_pool and any(map(any, runners))
        rivals = [
            s
            for s in sleeps
            if is_pooled or {_runner(s)} != runners or not (s.in_company or has_children)
        ]
        each = delay(group, BRIEF + MARGIN * max((s.seconds for s in rivals), default=0))
        yield each
        processes = {step.process for step in group}
        if len(processes) > 1 or (is_pooled and any(processes)):  # Equal delays keep their order.
            yield replace(each, once=True)
    for group in ranked:
        if len({_runner(step) for step in group}) > 1 and group[0].does == "runs":
            yield delay(group, FLEETING, OFTEN)
    for seconds in LONGER if is_flaky else ():
        yield from (delay(group, seconds) for group in ranked)


def _as_sleep(step: ThreadStep) -> ThreadStep | None:
    """A timeout this short is no safer than a sleep."""
    match = SHORT_TIMEOUT.search(step.line.code)
    return replace(step, seconds=float(match[2])) if match else None


def _runner(step: ThreadStep) -> tuple[int, int]:
    return step.process, step.thread


def _tier(group: list[ThreadStep], has_children: bool) -> int:
    """Rank shared lines first, then other threads', their starter's, children's and parents'."""
    threads = defaultdict(set)
    for step in group:
        threads[step.process].add(step.thread)
    in_company = any(step.in_company for step in group)
    if group[0].does == "awaits":
        return 0 if in_company else ALONE
    if any(len(each) > 1 for each in threads.values()):
        return 0
    if in_company and any(step.thread for step in group):
        return 1
    if in_company or group[0].does == "starts a child":
        return 2
    return IN_A_CHILD if any(threads) else IN_A_PARENT if has_children else ALONE
