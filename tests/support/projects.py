"""Small projects on disk, diagnosed by the real command."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

TOP = Path(__file__).parents[2]
SUPPORT = Path(__file__).parent
MATRIX = sorted(TOP.glob(".venv/matrix/*/bin/python"))  # `make matrix` builds these.
PYTHONS = {"ours": sys.executable} | {path.parts[-3]: str(path) for path in MATRIX}
INNOCENT = "".join(f"def test_{n}(): pass\n" for n in range(6))
CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"


class Project:
    def __init__(self, top):
        self.top, self.path = top, top / "my project é"
        self.home, self.temporary = top / "home", top / "tmp"
        for folder in (self.path, self.home, self.temporary):
            folder.mkdir()
        self.python = sys.executable
        self.environment = {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "LANG": "C.UTF-8",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "UV_OFFLINE": "1",  # No test may depend on what the public index holds.
            "UV_CACHE_DIR": str(top / "uv"),
            "PROJECT_UNDER_TEST": str(top),  # Marks every process that a test starts
        }
        if os.name == "nt":
            self.environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC")}
            self.environment |= {"USERPROFILE": str(self.home), "PYTHONIOENCODING": "utf-8"}
        self.write({"pytest.ini": "[pytest]\n", "state.py": "seen = []\n"})

    def write(self, files=(), **modules):
        for name, text in {**dict(files), **{f"{m}.py": t for m, t in modules.items()}}.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def plant(self, culprit="state.seen.append(1)", victim="assert not state.seen", imports=""):
        """test_b.py::test_culprit and test_z.py::test_victim, among innocent tests."""

        def module(name, body):
            body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
            return f"import os, state\n{imports}\n{INNOCENT}def {name}():\n{body}\n"

        culprit, victim = module("test_culprit", culprit), module("test_victim", victim)
        return self.write(test_a=INNOCENT, test_b=culprit, test_c=INNOCENT, test_z=victim)

    def use_plugins(self, retrying="rerunfailures"):
        """The plugins that retry tests all claim the `flaky` marker, so only one is loaded."""
        del self.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
        others = sorted({"flaky", "pytest-retry", "rerunfailures"} - {retrying})
        self.environment["PYTEST_ADDOPTS"] = " ".join(f"-p no:{name}" for name in others)

    def start(self, *command, cwd=None):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command,
            cwd=cwd or self.path,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            encoding="utf-8",
            start_new_session=True,
        )

    def run(self, *command, cwd=None):
        process = self.start(*command, cwd=cwd)
        out, err = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def command(self, verb, *arguments):
        return (sys.executable, "-m", "whyred", verb, "--python", self.python, *arguments)

    def whyred(self, verb, *arguments, cwd=None):
        done = self.run(*self.command(verb, *arguments), cwd=cwd)
        assert not self.processes()
        return done

    def diagnose(self, *arguments, test=VICTIM, cwd=None):
        """Every diagnosis is also checked for files changed and processes left."""
        before = self.files()
        done = self.whyred("diagnose", "--json", *filter(None, [test]), *arguments, cwd=cwd)
        assert done.returncode in (0, 1), done.stderr
        assert self.files() == before
        answer = json.loads(done.stdout)
        assert done.returncode == (not answer["confirmed"])
        return answer

    def pytest(self, *arguments):
        return self.run(self.python, "-m", "pytest", "-p", "no:cacheprovider", *arguments)

    def assert_replays(self, answer, cwd=None):
        if os.name == "nt":  # cmd does not read quotes as other programs do.
            (script := self.top / "replay.bat").write_text(f"@{answer['replay']}")
        done = self.run(*([script] if os.name == "nt" else ["sh", "-c", answer["replay"]]), cwd=cwd)
        name = answer["test"].rpartition("/")[2].partition("[")[0]
        failed = [line for line in done.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))]
        assert any(name in line for line in failed), done.stdout + done.stderr

    def files(self):
        found = {}
        for top in (self.path, self.home, self.temporary):
            for path in top.rglob("*"):
                if {"__pycache__", ".whyred"}.isdisjoint(path.parts):
                    status, is_file = path.lstat(), path.is_file() and not path.is_symlink()
                    content = (path.read_bytes(), status.st_mtime_ns) if is_file else None
                    found[path] = (status.st_mode, content)
        return found

    def processes(self):
        marker = str(self.top)
        everyone = psutil.process_iter(["environ"])
        return [
            p for p in everyone if (p.info["environ"] or {}).get("PROJECT_UNDER_TEST") == marker
        ]

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Witness:
    """A server on loopback, so that trials can tell of themselves past their isolation."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.heard = []

    def say(self, expression):
        """A statement for a test's body."""
        send = f"sendto(str({expression}).encode(), {self.socket.getsockname()})"
        return f"import socket; w = socket.socket(type=socket.SOCK_DGRAM); w.{send}; w.close()"

    def lines(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.heard.append(self.socket.recv(65000).decode())
        return self.heard


@pytest.fixture
def witness():
    witness = Witness()
    with witness.socket:
        yield witness


@pytest.fixture(params=PYTHONS)
def each_python(request, project):
    project.python = PYTHONS[request.param]


FILE_MODES = {
    "default": ([], {}),
    "journal": (["--no-mount"], {}),
    "audit": (["--no-mount"], {"WHYRED_NO_SECCOMP": "1"}),
    "fresh": (["--no-fork"], {}),
    "portable": (["--no-fork", "--no-mount"], {"WHYRED_NO_SECCOMP": "1"}),
}


@pytest.fixture(params=FILE_MODES)
def mode(request, project):
    """The flags for each way to run trials. "portable" is the way of macOS and Windows."""
    flags, variables = FILE_MODES[request.param]
    project.environment |= variables
    return flags
