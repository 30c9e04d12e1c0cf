"""Assert how a function ends the fresh processes that run it."""

import inspect
import os
import pickle
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from whyred.exits import codes, stacks
from whyred.exits.memory import KILLED, MemoryKills
from whyred.exits.rank import Rank

Expected = int | tuple[int, ...]  # A signal is an int too.
POLL_EVERY = 0.005
OUTPUT_LINES = 15


def expect_exit(
    function: Callable[..., object],
    ending: Expected | Mapping[int, Expected],
    *,
    args: Sequence[object] = (),
    ranks: int | None = None,
    timeout: float = 60.0,
) -> None:
    """Call `function(*args)` in a fresh process, and assert how that process ends.

    `ending` is a signal (`signal.SIGABRT`, or -6), an exit status (6), or a tuple of which any
    will do. With `ranks`, that many processes each call `function(rank, *args)`, and `ending`
    may be a dict with an entry for each rank. All must end within `timeout` seconds.
    """
    __tracebackhide__ = True
    wanted = _wanted(ending, ranks)
    if not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if isinstance(args, str | bytes):
        raise TypeError(f"args must be a sequence of arguments, such as ({args!r},)")
    calls = [_pickled(function, (n, *args) if ranks else (*args,)) for n in range(len(wanted))]
    in_main = getattr(function, "__module__", "") == "__main__"
    script = getattr(sys.modules["__main__"], "__file__", "") if in_main else ""
    memory = MemoryKills()
    with tempfile.TemporaryDirectory(prefix="expect-exit-") as folder, ExitStack() as cleanup:
        running = []
        for number, call in enumerate(calls):
            running.append(rank := Rank(Path(folder, str(number)), script, call))
            cleanup.callback(rank.end)
        deadline = time.monotonic() + timeout
        while True:
            now = time.monotonic()
            if all([rank.has_ended(now) for rank in running]) or now > deadline:  # noqa: C419
                break
            time.sleep(POLL_EVERY)
        if not all(map(_is_as_wanted, running, wanted)):
            name = getattr(function, "__name__", "the function")
            report = _report(running, wanted, timeout, memory)
            raise AssertionError(f"{name} did not end as expected: {report}")


def _wanted(ending: Expected | Mapping[int, Expected], ranks: int | None) -> list[list[int]]:
    """Return the acceptable codes for each rank."""
    if ranks is not None and (type(ranks) is not int or ranks < 1):
        raise ValueError(f"ranks must be a number from 1 up, not {ranks!r}")
    if not isinstance(ending, Mapping):
        return [_codes(ending)] * (ranks or 1)
    if not ranks or set(ending) != set(range(ranks)):
        raise ValueError(f"a dict of endings needs ranks=N, and the keys 0 to N - 1: {ending!r}")
    return [_codes(ending[rank]) for rank in range(ranks)]


def _codes(expected: Expected) -> list[int]:
    # No sets: {signal.SIGABRT, 6} has one member. No lists: they look like one ending per rank.
    found = []
    for each in expected if isinstance(expected, tuple) and expected else (expected,):
        if isinstance(each, bool) or not isinstance(each, int):
            hint = "give a signal, a status, a tuple of which any will do, or a dict by rank"
            raise TypeError(f"{each!r} is not an ending; {hint}")
        found.append(-each if isinstance(each, signal.Signals) else int(each))
        if found[-1] not in (range(1 - signal.NSIG, 256) if os.name == "posix" else range(2**32)):
            raise ValueError(f"no process can end with {each!r} on this system")
    return found


def _pickled(function: Callable[..., object], arguments: tuple[object, ...]) -> bytes:
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if not callable(function) or any(is_lazy(function) for is_lazy in lazy):
        raise TypeError(f"{function!r} is not a plain function, so a call would not run it")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some that are written in C have none.
        pass
    else:
        signature.bind(*arguments)  # Or the TypeError in the process would pass for status 1.
    try:
        return pickle.dumps((function, arguments))
    except Exception as error:
        hint = "define the function at the top of a module, and pass arguments that pickle"
        raise TypeError(f"cannot send the call to a fresh process ({error}); {hint}") from None


def _is_as_wanted(rank: Rank, wanted: list[int]) -> bool:
    return rank.ended_at is not None and rank.began and rank.process.returncode in wanted


def _report(ranks: list[Rank], wanted: list[list[int]], timeout: float, memory: MemoryKills) -> str:
    def name(rank: Rank) -> str:
        return f"rank {ranks.index(rank)}" if ranks[1:] else "the process"

    summary, details = [], []
    for rank, acceptable in zip(ranks, wanted, strict=True):
        code = None if rank.ended_at is None else rank.process.returncode
        wait, found = rank.look()
        if code is None:
            got, why = f"no end within {timeout:g} s", f"it {wait or 'was still running'}"
        else:
            got = codes.brief(code)
            why = memory.explain() if code == KILLED else codes.explain(code)
        if not rank.began:
            got += ", before it had loaded the function"
        verdict = "as expected"
        if not _is_as_wanted(rank, acceptable):
            verdict = f"wanted {' or '.join(map(codes.brief, acceptable))}"
            summary.append(f"{name(rank)} gave {got}")
        ours = [
            stack._replace(frames=tuple(takewhile(_is_theirs, stack.frames))) for stack in found
        ]
        output = rank.read("output").splitlines()[-OUTPUT_LINES:]
        more = [why, stacks.as_text(ours), *(f"| {line}" for line in output)]
        details += [
            f"{name(rank)}: {got}; {verdict}",
            textwrap.indent("\n".join(filter(None, more)), "    "),
        ]
    if first := _first_to_die(ranks):
        details.append(f"{name(first).capitalize()} died first; the rest may only follow from it.")
    return "\n".join(["; ".join(summary), *details])


def _is_theirs(frame: stacks.StackFrame) -> bool:
    return frame.path != inspect.getfile(Rank)


def _first_to_die(ranks: list[Rank]) -> Rank | None:
    """Return the rank that clearly died first, if others died or hung after it."""
    troubled = [rank for rank in ranks if rank.process.returncode != 0]
    times = [rank.ended_at or float("inf") for rank in troubled]
    if len(times) < 2 or times.count(min(times)) > 1:
        return None
    return troubled[times.index(min(times))]
