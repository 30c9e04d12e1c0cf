"""Measure whyred beside detect-test-pollution, flake-doctor and one plain run of the order.

Usage: python benchmarks/run.py [--no-peer] [NAME...]. Prints Markdown; see docs/benchmarks.md.
"""

import argparse
import json
import math
import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from measure import Run, measure
from subjects import CACHE, SUBJECTS, Generated, Package, Subject

from whyred import __file__ as whyred_file

WHYRED = Path(sys.executable).with_name("whyred")
ROUNDS = 2  # The best of these, for suites that are quick


def plain(subject: Subject) -> Run:
    """Run the order once. The peer's plugin only puts the collected tests in that order."""
    command = [subject.python, "-m", "pytest", "--color=no", "-rf", "-p", "no:cacheprovider", "-p"]
    command += ["detect_test_pollution", f"--dtp-testids-input-file={subject.order}"]
    run = _measure(subject, [*command, *getattr(subject, "paths", ())])
    assert f"FAILED {subject.victim}" in run.output, run.output[-2000:]
    return run


def peer(subject: Subject) -> Run:
    program = subject.python.with_name("detect-test-pollution")
    run = _measure(
        subject, [program, "--failing-test", subject.victim, "--testids-file", subject.order]
    )
    assert "the polluting test is" in run.output, run.output[-2000:]
    return run


def doctor(subject: Subject) -> Run:
    """Run flake-doctor with one try for each check, where its default is three."""
    command = [subject.python.with_name("flake-doctor"), "polluter", subject.victim, "--tries", "1"]
    run = _measure(subject, [*command, "--order-file", subject.order])
    return run if "Polluter:" in run.output else replace(run, seconds=math.inf)


def whyred(subject: Subject, *flags: str) -> Run:
    shutil.rmtree(subject.folder / ".whyred", ignore_errors=True)  # No saved trials
    command = [WHYRED, "diagnose", "--from", subject.order, "--json", *flags]
    run = _measure(subject, [*command, "--", *getattr(subject, "paths", ())])
    answer = json.loads(run.output)
    assert answer["cause"] == "polluted" and not answer["stopped"], answer
    return run


def state_seconds(run: Run) -> float:
    """Return the seconds from the first progress line about state to the end."""
    answer, began = json.loads(run.output), re.search(r"\[ *([\d.]+) s] state", run.progress)
    assert began and answer["state"] and answer["state"][0]["written_at"], answer
    return answer["seconds"] - float(began[1])


def look_with_torch() -> str:
    subject = Generated("torch", "test_victim.py::test_victim", 100)
    subject.prepare()
    subject.pip("install", "torch==2.13.0")
    command = [subject.python, Path(__file__).with_name("look.py"), Path(whyred_file).parent]
    turns = [map(float, _measure(subject, command).output.split()) for _ in range(ROUNDS)]
    imported, look, compare = map(min, zip(*turns, strict=True))
    return (
        f"Importing torch takes {imported:.2f} s. One look at the state then takes "
        f"{look / imported:.2f} times that, and a comparison {compare / imported:.2f} times."
    )


def _measure(subject: Subject, command: list) -> Run:
    memory = isinstance(subject, Generated)
    return measure(command, subject.folder, subject.environment, memory=memory)


def row(subject: Subject, with_peer: bool) -> str:
    ways = {"plain": plain, "quick": lambda s: whyred(s, "--quick"), "full": whyred}
    ways |= {"peer": peer} if with_peer else {}
    rounds = ROUNDS if isinstance(subject, Package) else 1
    runs = [{name: way(subject) for name, way in ways.items()} for _ in range(rounds)]
    best = {name: min(turn[name].seconds for turn in runs) for name in ways}
    best |= {"doctor": doctor(subject).seconds} if with_peer else {}  # It is slow, so only once.
    pss = {name: run.peak_pss for name, run in runs[0].items()}
    cells = [
        subject.name,
        f"{len(subject.order.read_text().splitlines()):,}",
        f"{best['plain']:.1f} s",
        f"{best['peer']:.1f} s" if with_peer else "",
        f"{best['doctor']:.1f} s".replace("inf s", "no answer") if with_peer else "",
        f"{best['quick']:.1f} s",
        f"{best['peer'] / best['quick']:.1f}" if with_peer else "",
        f"{best['quick'] / best['plain']:.2f}",
        f"{best['full'] / best['plain']:.2f}",
        f"{min(state_seconds(turn['full']) for turn in runs):.1f} s",
        f"{max(pss['quick'], pss['full']) / pss['plain']:.2f}" if pss["plain"] else "",
    ]
    return f"| {' | '.join(cells)} |"


def start_up() -> str:
    commands = [WHYRED, "--help"], [sys.executable, "-c", "import click"]
    turns = [[measure(c, CACHE, dict(os.environ)).seconds for c in commands] for _ in range(20)]
    ours, click = map(min, zip(*turns, strict=True))
    return f"`whyred --help` takes {ours / click:.2f} times as long as `python -c 'import click'`."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the suites' names")
    parser.add_argument("--no-peer", action="store_true", help="they take minutes on large suites")
    options = parser.parse_args()
    subjects = [s for s in SUBJECTS if any(name in s.name for name in options.names or [""])]
    CACHE.mkdir(exist_ok=True)
    for subject in subjects:
        subject.prepare()
    columns = ["Suite", "Tests", "Plain run", "Peer", "flake-doctor", "`--quick`", "Peer / quick"]
    columns += ["Quick / plain", "Full / plain", "State and line", "Memory / plain"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for subject in subjects:
        print(row(subject, not options.no_peer), flush=True)
    print(f"\n{start_up()}", flush=True)
    if "torch" in (options.names or ["torch"]):
        print(look_with_torch())


if __name__ == "__main__":
    main()
