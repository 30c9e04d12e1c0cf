"""Measure `whyred run` beside pytest, and `whyred plan` beside pytest-split.

An argument names a JSON file of seconds by test file, to plan in place of the generated times.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from hunting_packages import PACKAGES
from subjects import CACHE, Package

WHYRED = sys.executable, "-m", "whyred"
TURNS, SHARDS = 5, 8
# The quantiles of the seconds that the files of a large suite take
QUANTILES = {0: 0.01, 0.1: 0.5, 0.25: 1.1, 0.5: 5.5, 0.75: 29, 0.9: 145, 0.98: 1400, 1: 7700}


def outcomes(path: Path) -> dict[tuple[str | None, str | None], set[str]]:
    cases, tags = ElementTree.parse(path).iter("testcase"), {"failure", "error", "skipped"}
    return {(c.get("classname"), c.get("name")): {e.tag for e in c} & tags for c in cases}


def compare_runs(package: Package) -> None:
    def seconds(*command: str | Path) -> float:
        began = time.monotonic()
        subprocess.run(command, cwd=package.folder, env=package.environment, capture_output=True)
        return time.monotonic() - began

    package.prepare()
    report, plain, ours = package.folder.parent / "plain.xml", [], []
    seconds(package.python, "-m", "pytest", f"--junitxml={report}")
    for _ in range(TURNS):
        shutil.rmtree(package.folder / ".whyred", ignore_errors=True)  # So it makes its store too
        plain.append(seconds(package.python, "-m", "pytest"))
        ours.append(seconds(*WHYRED, "run", "--python", package.python, "--timeout", "5m"))
    theirs = outcomes(report)
    same = sum(
        found == theirs.get(key)
        for key, found in outcomes(package.folder / ".whyred/junit.xml").items()
    )
    cells = (
        f"{same:,} of {len(theirs):,}",
        f"{min(plain):.2f} s",
        f"{min(ours) - min(plain):+.2f} s",
    )
    print(f"| {package.name} {package.version} | {' | '.join(cells)} |", flush=True)


def generated_files() -> list[float]:
    def at(share: float) -> float:
        high = min(each for each in QUANTILES if each > share)
        low = max(each for each in QUANTILES if each <= share)
        return QUANTILES[low] * (QUANTILES[high] / QUANTILES[low]) ** ((share - low) / (high - low))

    return [round(at(random.random()), 2) for _ in range(999)]


class Item(NamedTuple):
    nodeid: str


def by_pytest_split(times: dict[str, float]) -> float:
    peer = CACHE / "pytest-split"
    if not peer.exists():
        install = "install", "-q", "--no-deps", "--target", peer, "pytest-split==0.10.0"
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    sys.path.append(str(peer))
    from pytest_split.algorithms import Algorithms

    plans = (each.value(SHARDS, [*map(Item, times)], times) for each in Algorithms)
    return min(max(group.duration for group in groups) for groups in plans)


def compare_plans(files: list[float], tests_in_a_file: int) -> None:
    times = {}
    for n, seconds in enumerate(files):
        shares = [random.expovariate(1) for _ in range(tests_in_a_file)]
        for k, share in enumerate(shares):
            times[f"test_{n}.py::test_{k}"] = round(seconds * share / sum(shares), 3)
    names = ((*test.split(".py::"), seconds) for test, seconds in times.items())
    cases = "".join('<testcase classname="{}" name="{}" time="{}"/>'.format(*n) for n in names)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "r.xml").write_text(f'<testsuite name="pytest">{cases}</testsuite>')
        subprocess.check_output([*WHYRED, "ingest", "r.xml", "--commit", "c"], cwd=folder)
        plan = subprocess.check_output(
            [*WHYRED, "plan", f"--shards={SHARDS}", "--json"], cwd=folder
        )
    longest = max(shard["seconds"] for shard in json.loads(plan)["shards"])
    bound = max(sum(times.values()) / SHARDS, *times.values())
    cells = (f"{each:,.3f} s" for each in (bound, longest, by_pytest_split(times)))
    print(f"| {tests_in_a_file} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    random.seed(0)
    given = [json.loads(Path(each).read_text()) for each in sys.argv[1:]]
    files = list(given[0].values()) if given else generated_files()
    print("| Tests in a file | Lower bound | whyred | pytest-split's best |\n" + "| --- " * 4 + "|")
    for tests_in_a_file in (1, 20):
        compare_plans(files, tests_in_a_file)
    if not given:
        print("\n| Suite | Same outcomes | pytest | `whyred run` |\n" + "| --- " * 4 + "|")
        for package in PACKAGES[:2]:
            compare_runs(package)


if __name__ == "__main__":
    main()
