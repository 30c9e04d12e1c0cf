"""Ask the user's index through uv, which knows its credentials, yanked releases and platforms."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from whyred.core.errors import OutOfBudget
from whyred.core.packages import Versions, canonical
from whyred.core.processes import ProcessGroup, Session
from whyred.core.secrets.names import NameKind, kind_of
from whyred.reports.packages import requirements
from whyred.trials.budget import Budget
from whyred.trials.model.code import Unavailable
from whyred.trials.packages.index_settings import IndexSettings
from whyred.trials.packages.installed import Installed

LONGEST_SHARE = 0.3  # Of the budget, for one call, since a release may take an hour to compile
PATIENCE = {"UV_HTTP_CONNECT_TIMEOUT": "5", "UV_HTTP_TIMEOUT": "15", "UV_HTTP_RETRIES": "1"}
NO_NETWORK = re.compile(
    r"error sending request|Failed to fetch|Request failed after|operation timed out|dns error"
    r"|network (was|connectivity is) disabled"
)
REFUSED = re.compile(r"\b40[13] (Unauthorized|Forbidden)")
UNLISTED = re.compile(r"there is no version of|there are no versions of|was not found in the")
TOO_SLOW = "uv took too long for this --budget"
# These would make uv work on something other than what we name.
_REDIRECTING = re.compile(r"UV_(PYTHON|SYSTEM_PYTHON|VENV_\w+|WORKING_DIR\w*|OVERRIDE|CONSTRAINT)")


class NoFit(Unavailable):
    def __init__(self, *, is_unlisted: bool = False) -> None:
        """`is_unlisted` says that the index lacks a release, and not just its wheel."""
        super().__init__("your package index has no release that fits")
        self.is_unlisted = is_unlisted


class Uv:
    """Its methods raise Unavailable. uv's own words may hold a secret, so we never show them."""

    def __init__(
        self, project: Path, folder: Path, settings: IndexSettings, budget: Budget, own: Installed
    ) -> None:
        self.own, self._is_listed = own, dict[str, bool]()
        self.project, self.folder, self.settings, self.budget = project, folder, settings, budget
        self.is_offline = False  # Once the index has failed to answer, only uv's cache is used.
        self._starting, self._closing = threading.Lock(), ExitStack()
        self._group: ProcessGroup | None = self._closing.enter_context(ProcessGroup())

    def close(self) -> None:
        with self._starting:
            self._group = None
            self._closing.close()

    def resolve(
        self,
        python: Path,
        wanted: Iterable[object],
        preferred: Versions | None = None,
        flags: Sequence[str] = (),
        *,
        only_wheels: bool = False,
    ) -> Versions:
        """Return versions that satisfy the requirements, and are the preferred ones if they can."""
        lines = list(requirements.parsed(map(str, wanted)))
        with tempfile.TemporaryDirectory(dir=self.folder) as aside:
            source, result = Path(aside, "wanted.in"), Path(aside, "found.txt")
            source.write_text("".join(f"{each}\n" for each in lines))
            result.write_text("".join(f"{n}=={v}\n" for n, v in (preferred or {}).items()))
            command: list[str | Path] = [
                "compile",
                source,
                "-o",
                result,
                "--no-header",
                "--no-emit-index-url",
                *flags,
            ]
            if not (only_wheels or "--no-build" in self.settings.flags):
                command += [f"--only-binary={name}" for name in self._not_to_build()]
            names = [canonical(each.name) for each in lines]
            self._pip(python, command, names, only_wheels=only_wheels)
            return requirements.exact(requirements.in_text(result.read_text("utf-8")), {})

    def unlisted(self, names: Iterable[str]) -> list[str]:
        """Return those of the user's packages whose installed release the index lacks.

        Such a package came from elsewhere, and the index's package of that name may be anybody's.
        """
        names = [name for name in names if name in self.own.packages]
        self._look_up([name for name in names if name not in self._is_listed])
        return [name for name in names if not self._is_listed[name]]

    def _not_to_build(self) -> Iterable[str]:
        """To learn what a release requires, uv may build it."""
        with suppress(Unavailable):
            return self.unlisted(self.own.packages)
        return self.own.packages

    def _look_up(self, names: list[str]) -> None:
        """Ask for all at once, and then for halves, since few are ever missing."""
        releases = {name: self.own.packages[name].version.partition("+")[0] for name in names}
        found = {name: self.own.packages[name].is_from_index for name in names}
        pins = [f"{name}=={releases[name]}" for name in names if found[name]]
        try:
            if pins:
                self.resolve(self.own.python, pins, flags=["--no-deps"], only_wheels=True)
        except NoFit as error:
            if names[1:]:
                self._look_up(names[: len(names) // 2])
                return self._look_up(names[len(names) // 2 :])
            found = {names[0]: not error.is_unlisted}
        except Unavailable:
            if not self.is_offline:  # Without the index, nothing new can be fetched.
                raise
        self._is_listed |= found

    def install(self, python: Path, name: str, version: str, target: Path) -> None:
        """Install one release by itself. It is built from its source only if it has no wheel."""
        if self.unlisted([name]):
            raise Unavailable("your package index lacks the release that you have installed")
        command: list[str | Path] = ["install", "--no-deps", "--target", target]
        command += ["--link-mode=copy", f"{name}=={version}"]  # A link would expose uv's cache.
        try:
            self._pip(python, command, [name], only_wheels=True)
        except Unavailable as reason:
            if str(reason) == TOO_SLOW:
                raise
            self._pip(python, command, [name], only_wheels=False)

    def make_environment(self, python: Path, folder: Path) -> None:
        self._run(["venv", "--no-project", "--no-config", "--offline", "-p", python, folder])

    def pythons(self, implementation: str) -> dict[str, Path]:
        """Return the Pythons on this machine by their versions."""
        listed = self._run(
            ["python", "list", "--only-installed", "--offline", "--output-format=json"]
        )
        return {
            each["version"]: Path(self.project, each["path"])
            for each in reversed(json.loads(listed))
            if (each["implementation"], each["variant"]) == (implementation, "default")
        }

    def _pip(
        self, python: Path, command: Sequence[str | Path], names: list[str], *, only_wheels: bool
    ) -> None:
        variables = dict(self.settings.variables)
        own = self.settings.own_indexes
        if first := [own[name] for name in dict.fromkeys(names) if name in own]:
            others = variables.get("UV_INDEX") or os.environ.get("UV_INDEX", "")
            variables["UV_INDEX"] = " ".join([*dict.fromkeys(first), others]).strip()
            variables["UV_INDEX_STRATEGY"] = "first-index"
        flags = [*self.settings.flags, *(["--offline"] if self.is_offline else [])]
        flags += ["--no-build"] if only_wheels and "--no-build" not in flags else []
        may_build = "--no-build" not in flags
        self._run(["pip", *command, "-p", python, *flags], variables, may_build=may_build)

    def _run(
        self,
        command: Sequence[str | Path],
        variables: dict[str, str] | None = None,
        *,
        may_build: bool = False,
    ) -> str:
        given = {
            name: value
            for name, value in os.environ.items()
            if not (_REDIRECTING.fullmatch(name) or (may_build and _is_private(name, value)))
        }
        ours = {"TMPDIR": str(self.folder), "UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1"}
        with self._starting:
            if not self._group:
                raise OutOfBudget
            try:
                process = self._group.start(
                    [_program(), *command],
                    PATIENCE | given | (variables or {}) | ours,
                    cwd=self.project,  # uv finds the project's settings from here.
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                )
            except OSError as error:
                raise Unavailable(f"uv did not start ({error.strerror})") from None
        printed, complaint = self._wait(process)
        with self._starting:
            if self._group:
                self._group.forget(process)
        if process.returncode:
            raise (self._error(" ".join(complaint.decode(errors="replace").split())))
        return os.fsdecode(printed)

    def _wait(self, process: Session) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + LONGEST_SHARE * self.budget.seconds
        with process:
            try:
                while time.monotonic() < deadline:
                    self.budget.check()
                    with suppress(subprocess.TimeoutExpired):
                        return process.communicate(timeout=0.1)
                raise Unavailable(TOO_SLOW)
            finally:
                if process.poll() is None:
                    process.end()

    def _error(self, complaint: str) -> Unavailable:
        if REFUSED.search(complaint):
            return Unavailable("your package index refused uv's credentials")
        if "Failed to build" in complaint:
            return Unavailable("it has no wheel for this Python, and its source does not build")
        if NO_NETWORK.search(complaint):
            self.is_offline = True
            return Unavailable("your package index could not be reached")
        if "No solution found" in complaint:
            return NoFit(is_unlisted=bool(UNLISTED.search(complaint)))
        return Unavailable("uv failed; see whether `uv pip install` works here")


def _is_private(name: str, value: str) -> bool:
    """A build runs the package's code outside any trial, so it gets no secret or server's URL."""
    is_for_uv = name.startswith("UV_") or name.lower().endswith("_proxy")
    is_for_uv &= not name.startswith("UV_PUBLISH_")
    return not is_for_uv and (kind_of(name) != NameKind.PLAIN or "://" in value)


def _program() -> str:
    with suppress(ImportError, FileNotFoundError):
        from uv import find_uv_bin

        return str(find_uv_bin())
    if found := shutil.which("uv"):
        return found
    raise Unavailable("uv is not installed; `pip install uv` adds it")
