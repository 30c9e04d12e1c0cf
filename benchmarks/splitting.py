"""Split looping tests drawn at random from NumPy's and SciPy's installed suites, and count.

Each patch is then checked without whyred: plain pytest runs the test before and after it, and the
split cases must reach every line of the old test at least as often as the loop did.
"""

import argparse
import ast
import json
import os
import random
import subprocess
import sys
import venv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from subjects import CACHE

PACKAGES = ("numpy==2.4.6", "scipy==1.17.1")
TOOLS = ("pytest==9.2.0", "hypothesis==6.177.3")
PROJECT, PYTHON = CACHE / "splitting/project", CACHE / "splitting/venv/bin/python"
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parent)}


def prepare() -> None:
    """Install the packages as the project, so that their tests count as the user's own."""
    if not (PROJECT / "pytest.ini").exists():
        venv.create(PYTHON.parent.parent, clear=True, with_pip=True)
        install = [PYTHON, "-m", "pip", "install", "-q"]
        subprocess.run([*install, *TOOLS], check=True)
        subprocess.run([*install, "--upgrade", "--target", PROJECT, *PACKAGES], check=True)
        (PROJECT / "pytest.ini").write_text("[pytest]\n")


def looping_tests() -> Iterator[str]:
    """Yield each test function with a `for` statement anywhere in it."""

    def within(block: list[ast.stmt], prefix: str) -> Iterator[str]:
        for node in block:
            if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
                yield from within(node.body, f"{prefix}::{node.name}")
            elif isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                has_loop = any(isinstance(each, ast.For) for each in ast.walk(node))
                if has_loop:
                    yield f"{prefix}::{node.name}"

    for path in sorted(PROJECT.glob("*py/**/tests/test_*.py")):
        yield from within(ast.parse(path.read_bytes()).body, str(path.relative_to(PROJECT)))


def lines_run(test: str) -> Counter[str] | None:
    """Count the runs of each line by its text, or return None if a test failed."""
    command = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "count_lines", test]
    done = subprocess.run(command, cwd=PROJECT, env=ENVIRONMENT, capture_output=True, text=True)
    return None if done.returncode else Counter(json.loads(done.stdout.rpartition("LINES ")[2]))


def is_faithful(test: str, diff: str) -> bool:
    path = PROJECT / test.partition("::")[0]
    original, before = path.read_bytes(), lines_run(test)
    try:
        subprocess.run(["patch", "-sp1"], cwd=PROJECT, input=diff.encode(), check=True)
        after = lines_run(test)
    finally:
        path.write_bytes(original)
    # Only the lines that check something: the loop's own are meant to go.
    checks = Counter({line: n for line, n in (before or {}).items() if "assert" in line})
    return before is not None and after is not None and not checks - after


def verdict(test: str, log: Path) -> str:
    command = [sys.executable, "-m", "whyred", "split", "--json", "--python", PYTHON, test]
    done = subprocess.run(command, cwd=PROJECT, env=ENVIRONMENT, capture_output=True, text=True)
    with log.open("a") as file:
        print(test, done.stdout, done.stderr if done.returncode > 1 else "", sep="\n", file=file)
    if done.returncode > 1:
        return "not collected" if done.returncode == 2 else "CRASHED"
    answer = json.loads(done.stdout)
    if answer["refusal"]:
        return f"refused: {answer['refusal']['reason']}"
    return "split" if is_faithful(test, answer["fix"]["diff"]) else "CHANGED WRONGLY"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    prepare()
    (log := CACHE / "splitting/answers.txt").write_text("")
    counts: Counter[str] = Counter()
    for test in random.Random(options.seed).sample(list(looping_tests()), options.count):
        counts[result := verdict(test, log)] += 1
        print(f"{result:24}{test}", file=sys.stderr, flush=True)
    print("| Result | Tests |\n| --- | --- |")
    print("\n".join(f"| {result} | {count} |" for result, count in counts.most_common()))
    print(f"\nEach answer is in {log}.")
    sys.exit(counts["split"] < options.count / 2 or any(map(str.isupper, counts)))


if __name__ == "__main__":
    main()
