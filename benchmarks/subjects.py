"""The suites that we measure on: released packages, and generated ones."""

import os
import random
import subprocess
import tarfile
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(tempfile.gettempdir(), "whyred-benchmarks")
TOOLS = ("pytest==8.4.2", "detect-test-pollution==1.2.0", "flake-doctor==0.2.0")
TESTS_PER_FILE = 100


@dataclass
class Subject:
    name: str
    victim: str

    @property
    def folder(self) -> Path:
        return CACHE / self.name / "project"

    @property
    def python(self) -> Path:
        return CACHE / self.name / "venv/bin/python"

    @property
    def order(self) -> Path:
        """Return the file of the failing order, which has one id a line."""
        return CACHE / self.name / "order.txt"

    @property
    def environment(self) -> dict[str, str]:
        path = f"{self.python.parent}{os.pathsep}{os.defpath}"
        home = str(CACHE / self.name / "home")
        return {"PATH": path, "HOME": home, "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}

    def prepare(self) -> None:
        if not self.order.exists():
            venv.create(self.python.parent.parent, clear=True, with_pip=True)
            Path(self.environment["HOME"]).mkdir(exist_ok=True)
            self.pip("install", *TOOLS)
            ids = self.build()
            end = ids.index(self.victim) + 1 if self.victim else None
            self.order.write_text("".join(f"{i}\n" for i in ids[:end]))

    def build(self) -> list[str]:
        raise NotImplementedError

    def pip(self, *arguments: str | Path) -> None:
        subprocess.run([self.python, "-m", "pip", "-q", *arguments], check=True)

    def collect(self, *paths: str) -> list[str]:
        command = [
            self.python,
            "-m",
            "pytest",
            "--collect-only",
            "--verbosity=-1",
            "--color=no",
            *paths,
        ]
        listing = subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)
        return [line for line in listing.splitlines() if "::" in line]


@dataclass
class Package(Subject):
    """A released package's own suite, whose victim fails in the reverse order."""

    version: str = ""
    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    seed: int | None = None  # Of a shuffle, where it passes in the reverse order

    def build(self) -> list[str]:
        with tempfile.TemporaryDirectory(dir=CACHE) as download:
            pin = f"{self.name}=={self.version}"
            self.pip("download", "--no-deps", "--no-binary", self.name, "-d", download, pin)
            with tarfile.open(next(Path(download).iterdir())) as archive:
                archive.extractall(Path(download, "unpacked"), filter="data")
            next(Path(download, "unpacked").iterdir()).rename(self.folder)
        self.pip("install", *self.needs, "-e", self.folder)
        ids = self.collect(*self.paths)
        if self.seed is None:
            return ids[::-1]
        random.Random(self.seed).shuffle(ids)
        return ids


@dataclass
class Generated(Subject):
    """A suite of 5 ms tests that all look alike, so that ranking suspects cannot help."""

    size: int = 0
    culprit_at: float = 0.0  # As a share of the order

    def build(self) -> list[str]:
        self.folder.mkdir(exist_ok=True)
        culprit = int(self.size * self.culprit_at)
        (self.folder / "pytest.ini").write_text("[pytest]\n")
        (self.folder / "work.py").write_text(
            "import time\n\nSTATE = {'mode': 'normal'}\n\n\ndef do(n):\n    time.sleep(0.005)\n"
            f"    if n == {culprit}:\n        STATE['mode'] = 'odd'\n    return n\n"
        )
        for first in range(0, self.size, TESTS_PER_FILE):
            numbers = range(first, first + TESTS_PER_FILE)
            tests = "".join(
                f"\n\ndef test_{n}():\n    assert work.do({n}) == {n}\n" for n in numbers
            )
            (self.folder / f"test_{first:05}.py").write_text(f"import work\n{tests}")
        (self.folder / "test_victim.py").write_text(
            "import work\n\n\ndef test_victim():\n    assert work.STATE['mode'] == 'normal'\n"
        )
        return self.collect()


GENERATED_VICTIM = "test_victim.py::test_victim"
PYRO_FILES = "api client core daemon errors serialize threadpool pyro4compat"  # Need only loopback
SUBJECTS: list[Subject] = [
    Package("six", "test_six.py::test_lazy", "1.17.0"),
    Package("freezegun", "tests/test_datetimes.py::test_min_and_max", "1.1.0", ("tzdata",)),
    Package(
        "humanize",
        r"tests/test_i18n.py::test_ordinal_genders[it_IT-8-female-8\xaa]",
        "4.10.0",
        ("freezegun", "coverage"),
    ),
    Package(
        "pyparsing",
        "tests/test_unit.py::Test02_WithoutPackrat::test000_assert_packrat_status",
        "3.1.4",
        ("jinja2", "railroad-diagrams"),
        (
            "tests/test_unit.py",
            *(f"--deselect=tests/test_unit.py::Test{n}" for n in ("06", "08", "10")),
        ),
    ),
    Package(
        "docutils",
        "test/test_parsers/test_rst/test_directives/test_replace_fr.py::ParserTestCase::test_parser",
        "0.21.2",
        paths=("test",),
        seed=2,
    ),
    Package(
        "Pyro5",
        "tests/test_daemon.py::TestDaemon::testHandshakeDenied",
        "5.15",
        paths=tuple(f"tests/test_{name}.py" for name in PYRO_FILES.split()),
    ),
    # Far from the victim is the worst place for a search that starts with its neighbours.
    Generated("small-suite", GENERATED_VICTIM, 2_000, 0.03),
    Generated("large-suite", GENERATED_VICTIM, 20_000, 0.03),
]
