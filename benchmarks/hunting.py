"""Measure `whyred hunt` beside repeated pytest-randomly runs, given equal time."""

import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from subjects import CACHE, SUBJECTS, Subject

SECONDS = 40
# Flaky tests that were known before any hunt, by package
KNOWN = {
    "six": ["test_six.py::test_lazy"],
    "freezegun": [
        "tests/test_datetimes.py::test_min_and_max",
        "tests/test_class_import.py::test_import_after_start",
    ],
    "humanize": [
        r"tests/test_i18n.py::test_ordinal_genders[it_IT-8-female-8\xaa]",
        "tests/test_i18n.py::TestActivate::test_default_locale_path_undefined__file__",
        "tests/test_filesize.py::test_naturalsize[test_args0-300 Bytes]",
    ],
}
PLANTED = {  # One for each kind of cause that a single process can show
    "polluted": "assert not state.leaked",
    "cleaned_up": "assert state.mode == 'plain'",
    "brittle": "assert state.ready",
    "second_run": "state.runs += 1; assert state.runs == 1",
    "hash_seed": "assert hash('cat') % 10 != hash('dog') % 10",
    "random": "assert random.randrange(20)",
    "clock": "today = datetime.date.today(); today.replace(year=today.year + 1)",
    "timezone": "assert datetime.date.fromtimestamp(0).year == 1970",
}


@dataclass
class Planted(Subject):
    """A suite of 300 tests of 5 ms, a tenth of which undo what one culprit leaves."""

    def build(self) -> list[str]:
        self.folder.mkdir(exist_ok=True)
        top = "import datetime, random, time\nimport state\n"
        files = {
            "pytest.ini": "[pytest]\n",
            "state.py": "leaked, mode, ready, runs = False, 'plain', False, 0\n",
            "test_a.py": f"{top}def test_prepare(): state.ready = True\n",
            "test_victims.py": top + "".join(f"def test_{n}(): {b}\n" for n, b in PLANTED.items()),
            "test_z.py": f"{top}def test_leak(): state.leaked = True\n"
            "def test_mode(): state.mode = 'odd'\n",
        }
        body = ["time.sleep(0.005); state.mode = 'plain'", *["time.sleep(0.005)"] * 9]
        for file in range(10):
            tests = "".join(f"def test_{n}(): {body[n % 10]}\n" for n in range(30))
            files[f"test_other_{file}.py"] = top + tests
        for name, text in files.items():
            (self.folder / name).write_text(text)
        return self.collect()


def by_hunting(subject: Subject, victims: list[str]) -> dict[str, float]:
    """Return the seconds until each victim was announced with a confirmed cause."""
    shutil.rmtree(subject.folder / ".whyred", ignore_errors=True)
    command = [sys.executable, "-m", "whyred", "hunt", "--python", str(subject.python)]
    began, found = time.monotonic(), dict[str, float]()
    with subprocess.Popen(
        [*command, "--budget", str(SECONDS)],
        cwd=subject.folder,
        env=subject.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        for line in process.stdout or ():
            if (test := line.removeprefix("Found ").rpartition(": ")[0]) in victims:
                found.setdefault(test, time.monotonic() - began)
            if len(found) == len(victims):
                process.terminate()
    return found


def by_shuffling(subject: Subject, victims: list[str]) -> dict[str, float]:
    """Return the seconds until each victim failed, in two parallel series of shuffled runs."""
    plugin = CACHE / "pytest-randomly"
    if not plugin.exists():
        subject.pip("install", "--no-deps", "--target", plugin, "pytest-randomly==4.0.1")
    environment = subject.environment | {"PYTHONPATH": str(plugin), "PYTHONHASHSEED": "random"}
    command = [subject.python, "-m", "pytest", "-q", "--tb=no", "-rf", "--color=no"]
    began, found = time.monotonic(), dict[str, float]()

    def shuffle(_: int) -> None:
        while time.monotonic() - began < SECONDS and len(found) < len(victims):
            done = subprocess.run(command, cwd=subject.folder, env=environment, capture_output=True)
            for test in victims:
                if re.search(rf"^FAILED {re.escape(test)}( |$)", done.stdout.decode(), re.M):
                    found.setdefault(test, time.monotonic() - began)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(shuffle, range(2)))
    return found


def main() -> None:
    subjects = [(s, KNOWN[s.name]) for s in SUBJECTS if s.name in KNOWN]
    planted = [f"test_victims.py::test_{name}" for name in PLANTED]
    print("| Suite | Known victims | Hunt | Last at | Shuffling | Last at |")
    print("| --- " * 6 + "|")
    for subject, victims in [*subjects, (Planted("planted", planted[0]), planted)]:
        subject.prepare()
        results = by_hunting(subject, victims), by_shuffling(subject, victims)
        cells = (f"{len(found)} | {max(found.values(), default=0):.1f} s" for found in results)
        print(f"| {subject.name} | {len(victims)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
