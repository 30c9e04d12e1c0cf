"""Measure the rate of trials on two local Dask workers, beside that of the local pool."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from msgspec.structs import replace

from whyred.trials.executor import TrialExecutor
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial

TRIALS, ROUNDS = 300, 2
TEST = """import time

def test_{milliseconds}():
    end = time.process_time() + {milliseconds} / 1000
    while time.process_time() < end:
        pass
"""
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def start(stack: ExitStack, role: str, *arguments: str) -> psutil.Process:
    command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.terminate)
    return psutil.Process(process.pid)


def rate(setup: Setup, test: str, *counted: psutil.Process) -> tuple[float, ...]:
    """Return the trials a second, and then each process's CPU milliseconds for one trial."""
    with TrialExecutor(setup, lambda _: None) as executor:
        executor.collect()
        executor.forget_saved_trials()
        began, before = time.monotonic(), [sum(each.cpu_times()[:2]) for each in counted]
        assert all(outcome.passed for _, outcome in executor.race([Trial((test,))] * TRIALS))
        used = (sum(each.cpu_times()[:2]) - old for each, old in zip(counted, before, strict=True))
        return TRIALS / (time.monotonic() - began), *(1000 * each / TRIALS for each in used)


def main() -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        os.chdir(folder := Path(name))
        (folder / "pytest.ini").write_text("[pytest]\n")
        tests = {n: f"test_it.py::test_{n}" for n in (0, 10, 50)}
        (folder / "test_it.py").write_text("".join(TEST.format(milliseconds=n) for n in tests))
        file = folder / "scheduler.json"
        scheduler = start(stack, "scheduler", "--port", "0", "--scheduler-file", str(file))
        while not (file.exists() and file.read_text().endswith("}")):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start(stack, "worker", address, "--nthreads", "1", "--no-nanny")
        time.sleep(5)
        local = Setup(folder, Path(sys.executable), jobs=2)
        print("| Test | Local trials a second | Cluster / local | Scheduler | whyred |")
        print("| --- " * 5 + "|")
        for milliseconds, test in tests.items():
            turns = [
                (
                    rate(local, test),
                    rate(replace(local, scheduler=address), test, scheduler, psutil.Process()),
                )
                for _ in range(ROUNDS)
            ]
            (here,), (there, *costs) = map(max, zip(*turns, strict=True))
            cells = " | ".join(f"{cost:.1f} ms" for cost in costs)
            print(f"| {milliseconds} ms | {here:.0f} | {there / here:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
