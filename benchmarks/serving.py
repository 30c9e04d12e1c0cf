"""Measure each page on a small and a large store, and the server under readers and uploaders."""

import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
from history import BUG, TESTS, WHYRED, fill, make_commits, write_report
from sqlalchemy import text

from whyred.ci.history.database import Store
from whyred.ci.history.writing import add_file
from whyred.reports.contents import Contents, Counts, Entry, Run, Status, Summary, packed

TOKEN = {"WHYRED_UPLOAD_TOKEN": "u" * 16}
SIZES = 100_000, 10_000_000
READERS, UPLOADERS, SECONDS, UPLOADED = 20, 4, 60, 2000
MASS = 20_000
SUMS = "tests", "tests/slow", "tests/quarantine", "health"
FLAKY = "tests/test_m0.py::test_1"


def paths(head: str) -> list[str]:
    searches = "search?q=test_123", "search?q=no+reply"
    return ["trunk", "pulls", "pull/1", f"commit/{head}", f"test?id={FLAKY}", *searches, *SUMS]


def project(folder: Path, size: int, db: str | None = None) -> str:
    """Make a project with 1,000 commits and a store, and return the head of its pull request."""
    folder.mkdir()
    head, *trunk = make_commits(folder)
    subprocess.run(["git", "switch", "--quiet", "--create", "change"], cwd=folder, check=True)
    subprocess.run(["git", "branch", "--force", "main", trunk[0]], cwd=folder, check=True)
    (folder / "whyred-quarantine.toml").write_text(f'[[test]]\nid = "{FLAKY}"\nreason = "flaky"')
    with Store(db, folder) as store:
        for hours, commit in reversed(list(enumerate([head, *trunk][: size // TESTS]))):
            fill(store, commit, time.time() - 3600 * hours, is_trunk=commit != head)
    return head


@contextmanager
def running_server(folder: Path, db: str | None = None) -> Iterator[httpx2.Client]:
    command = *WHYRED, "serve", "--port", "0", *(["--db", db] if db else [])
    pipes = {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | TOKEN, **pipes) as server:
        try:
            url = re.search(r"http://\S+/", server.stdout.readline())[0]
            with httpx2.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.send_signal(signal.SIGINT)


def timed(client: httpx2.Client, path: str) -> float:
    began = time.monotonic()
    client.get(path).raise_for_status()
    return time.monotonic() - began


def pages(top: Path) -> None:
    heads = [project(top / str(size), size) for size in SIZES]
    with ExitStack() as stack:
        clients = []
        for size in SIZES:
            clients.append(client := stack.enter_context(running_server(top / str(size))))
            print(f"{size:,}: sums ready after {sum(timed(client, each) for each in SUMS):.1f} s")
        print("| Page | 100,000 | 10,000,000 | Ratio |\n" + "| --- " * 4 + "|")
        for pair in zip(*map(paths, heads), strict=True):
            times = [list(map(timed, clients, pair)) for _ in range(15)]
            small, large = (1000 * statistics.median(each) for each in zip(*times, strict=True))
            print(f"| `/{pair[0][:22]}` | {small:.0f} ms | {large:.0f} ms | {large / small:.2f} |")


def load(top: Path, db: str | None = None) -> None:
    head = project(folder := top / "busy", 1_000_000, db)
    write_report(folder / "junit.xml", UPLOADED)

    def read() -> list[float]:
        return [timed(client, random.choice(paths(head))) for _ in iter(is_over, True)]

    def upload(job: int) -> int:
        number = 0
        while not is_over():
            number += 1
            flags = "--server", str(client.base_url), "--job", str(job), "--commit", f"up{number}"
            command = *WHYRED, "ingest", "junit.xml", *flags
            subprocess.check_output(command, cwd=folder, env=os.environ | TOKEN)
        return number

    def is_over() -> bool:
        return time.monotonic() > deadline

    with running_server(folder, db) as client, ThreadPoolExecutor(READERS + UPLOADERS) as pool:
        deadline = time.monotonic() + SECONDS
        readers = [pool.submit(read) for _ in range(READERS)]
        uploads = sum(pool.map(upload, range(UPLOADERS)))
        times = [seconds for each in readers for seconds in each.result()]
    with Store(db, folder) as store, store.reading() as connection:
        lost = (
            1_000_000 + uploads * UPLOADED - connection.scalar(text("SELECT count(*) FROM results"))
        )
    median, slowest = statistics.median(times), max(times)
    print(f"{len(times):,} pages: median {median:.2f} s, slowest {slowest:.2f} s", end=", ")
    print(f"ratio {slowest / median:.1f}; {uploads} uploads; {lost} lost")
    assert not lost


def mass_failure(top: Path) -> None:
    """Compare the page of a commit that fails 20,000 tests with that of one that fails six."""
    (folder := top / "mass").mkdir()
    again, large, small, *trunk = make_commits(folder)
    names = [f"tests/test_m{n // 200}.py::test_{n}" for n in range(MASS)]

    def store_run(commit: str, age: int, failed: int) -> None:
        entries = [Entry(test, Status.FAILED, 0.1, 1, True, (BUG,)) for test in names[:failed]]
        entries += [Entry(test, Status.PASSED, 0.1, 1, True) for test in names[failed:]]
        summary = Summary("junit.xml", "junit", Counts(MASS - failed, failed))
        run = Run(commit, "test", branch="main", at=time.time() - 3600 * age)
        with Store(None, folder) as store:
            add_file(store, run, Contents(summary, packed(entries)))

    for age, commit in reversed(list(enumerate(trunk[:30], 3))):
        store_run(commit, age, 0)
    commits = {"6 failures": (small, 6), "20,000": (large, MASS), "20,000 again": (again, MASS)}
    with running_server(folder) as client:
        for age, (label, (commit, failed)) in zip((2, 1, 0), commits.items(), strict=True):
            store_run(commit, age, failed)
            print(
                f"{label}, at once after they are stored: {timed(client, f'commit/{commit}'):.2f} s"
            )
        times = [[timed(client, f"commit/{each}") for each in (small, large)] for _ in range(15)]
    few, many = (1000 * statistics.median(each) for each in zip(*times, strict=True))
    print(f"later: 6 failures {few:.0f} ms, 20,000 {many:.0f} ms, ratio {many / few:.1f}")


if __name__ == "__main__":  # With the URL of an empty PostgreSQL database, only the load on that
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            pages(Path(scratch))
            mass_failure(Path(scratch))
        load(Path(scratch), *sys.argv[1:])
