"""Time a command, and sample the memory of all its processes."""

import contextlib
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

SAMPLE_EVERY = 0.5  # Seconds


@dataclass
class Run:
    seconds: float
    peak_pss: int  # Bytes; 0 unless sampled
    status: int
    output: str
    progress: str


def measure(command: list, cwd: Path, env: dict[str, str], *, memory: bool = False) -> Run:
    with _file() as output, _file() as progress:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=progress,
        )
        while memory and process.poll() is None:
            peak = max(peak, _pss(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_EVERY)
        status = process.wait()
        seconds = time.perf_counter() - began
        output.seek(0)
        progress.seek(0)
        return Run(seconds, peak, status, output.read(), progress.read())


def _file() -> IO[str]:
    return tempfile.TemporaryFile("w+", errors="replace")


def _pss(pid: int) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (top := psutil.Process(pid), *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
