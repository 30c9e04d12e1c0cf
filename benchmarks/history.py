"""Measure `whyred ingest` beside junitparser, and `whyred triage` on a small and a large store."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from whyred.ci.history.database import Store
from whyred.ci.history.writing import add_file
from whyred.reports.contents import Contents, Counts, Entry, Run, Signature, Status, Summary, packed

WHYRED = sys.executable, "-m", "whyred"
PEER = """
import sys
from junitparser import JUnitXml
for path in sys.argv[1:]:
    for suite in JUnitXml.fromfile(path):
        for case in suite:
            case.classname, case.name, case.time, case.result
"""
FAILURE = """<failure message="assert 1 == 2">def test():
&gt;       assert total() == 2
E       assert 1 == 2

tests/test_a.py:3: AssertionError</failure>"""
TESTS, SHARDS, FLAKY = 10_000, 4, 20
FLAKE, BUG = Signature("TimeoutError", "no reply"), Signature("KeyError", "'total'")


def measure(folder: Path, *command: str | Path, status: int = 0) -> tuple[float, float]:
    """Return the command's seconds, and its peak memory in MB."""
    began = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(code)
    assert process.returncode == status
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def write_report(path: Path, count: int) -> None:
    """Write JUnit XML in which one test in a hundred fails."""
    with path.open("w") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">')
        for n in range(count):
            names = f'classname="tests.test_m{n // 200}.TestThing" name="test_case[{n}-float32]"'
            body = FAILURE if random.random() < 0.01 else ""
            file.write(f'<testcase {names} time="{random.random():.3f}">{body}</testcase>')
        file.write("</testsuite></testsuites>")


def ingesting(folder: Path) -> None:
    print("| 1,000,000 results | junitparser | `ingest` | Ratio | Memory |\n" + "| --- " * 5 + "|")
    for label, files in (("100 files of the same tests", 100), ("one file, all distinct", 1)):
        paths = [folder / f"{files}-{n}.xml" for n in range(files)]
        for path in paths:
            write_report(path, 1_000_000 // files)
        peer, ours = [], []
        for turn in range(2):
            peer.append(measure(folder, sys.executable, "-c", PEER, *paths)[0])
            flags = "--commit", "c", "--db", f"{files}-{turn}.db"
            ours.append(measure(folder, *WHYRED, "ingest", *flags, *paths))
        (seconds, memory), read = min(ours), min(peer)
        print(
            f"| {label} | {read:.1f} s | {seconds:.1f} s | {seconds / read:.2f} | {memory:.0f} MB |"
        )


def fill(store: Store, commit: str, at: float, *, is_trunk: bool) -> None:
    """Store a commit's runs. On trunk, flakes pass on a retry; the change fails six tests."""
    for shard in range(SHARDS):
        entries = []
        for n in range(shard, TESTS, SHARDS):
            test, status, how = f"tests/test_m{n // 200}.py::test_{n}", Status.PASSED, ()
            if is_trunk and n < FLAKY and random.random() < 0.3:
                status, how = Status.FLAKY, (FLAKE,)
            elif not is_trunk and (n < 5 or n == FLAKY):
                status, how = Status.FAILED, (FLAKE if n < FLAKY else BUG,)
            entries.append(Entry(test, status, 0.1, 1, True, how))
        failed = sum(entry.status == Status.FAILED for entry in entries)
        summary = Summary("junit.xml", "junit", Counts(len(entries) - failed, failed))
        where = {"branch": "main"} if is_trunk else {"branch": "change", "pull_request": 1}
        run = Run(commit, f"test {shard + 1}/{SHARDS}", at=at, **where)
        add_file(store, run, Contents(summary, packed(entries)))


def make_commits(folder: Path) -> list[str]:
    def git(*arguments: str) -> list[str]:
        who = "-c", "user.name=CI", "-c", "user.email=ci@example.invalid"
        return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).split()

    git("init", "--quiet", "--initial-branch=main")
    for _ in range(1000):
        git("commit", "--quiet", "--allow-empty", "--message=a commit")
    return git("rev-list", "HEAD")


def triaging(folder: Path) -> None:
    head, *trunk = make_commits(folder)
    sizes, times = (100_000, 10_000_000), []
    for size in sizes:
        with Store(str(folder / f"{size}.db"), folder) as store:
            for hours, commit in reversed(list(enumerate([head, *trunk][: size // TESTS]))):
                fill(store, commit, time.time() - 3600 * hours, is_trunk=commit != head)
    for _ in range(5):
        flags = (("--db", f"{size}.db") for size in sizes)
        times.append([measure(folder, *WHYRED, "triage", *each, status=1)[0] for each in flags])
    small, large = map(min, zip(*times, strict=True))
    print(f"triage: {small:.2f} s on 100,000, {large:.2f} s on 10,000,000: {large / small:.2f}")


if __name__ == "__main__":
    random.seed(0)
    for part in (ingesting, triaging):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
