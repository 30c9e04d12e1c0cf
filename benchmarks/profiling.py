"""Measure `whyred profile` beside a plain run, on tests of 10 ms. Prints one sentence."""

import json
import os
import sys
import tempfile
from pathlib import Path

from measure import measure

FILES, TESTS_PER_FILE, ROUNDS = 10, 100, 2
TEST = """
def test_{n}(numbers):
    end = time.process_time() + 0.01
    while time.process_time() < end:
        sum(numbers)
"""
CONFTEST = "import pytest\n\n@pytest.fixture\ndef numbers():\n    yield list(range(100))\n"


def main() -> None:
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plain = [sys.executable, "-m", "pytest", "-q"]
    profile = [sys.executable, "-m", "whyred", "profile", "--json", "--python", sys.executable]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / "conftest.py").write_text(CONFTEST)
        for file in range(FILES):
            tests = "".join(TEST.format(n=n) for n in range(TESTS_PER_FILE))
            (folder / f"test_{file}.py").write_text(f"import time\n{tests}")
        measure([*plain, "--collect-only"], folder, environment)  # Writes the bytecode
        turns = [[measure(c, folder, environment) for c in (plain, profile)] for _ in range(ROUNDS)]
    assert len(json.loads(turns[0][1].output)["tests"]) == FILES * TESTS_PER_FILE
    without, profiled = (min(run.seconds for run in runs) for runs in zip(*turns, strict=True))
    print(f"A plain run takes {without:.1f} s, and a profile {profiled / without:.2f} times that.")


if __name__ == "__main__":
    main()
