"""Tell which runner a project's tests are for, when the user does not say."""

import subprocess
from contextlib import suppress
from pathlib import Path

from whyred.core.settings import PYTEST_FILES
from whyred.reports import Report
from whyred.trials.model.suite import RunnerName, Setup
from whyred.trials.runners.python.unittest_commands import manage_script

HAS_PYTEST = "import importlib.util as u; raise SystemExit(not u.find_spec('pytest'))"
SECTIONS = (b"[pytest]", b":pytest]", b"[tool.pytest")
OF_PYTEST = ("console", "reportlog", "run", "cache")


def choose_runner(setup: Setup, test: str | None, report: Report | None) -> RunnerName:
    """The log decides, then the form of the id, then the project."""
    manages = manage_script(setup.project) is not None
    if report and report.format == "unittest":
        return "django" if manages or report.main.is_djangos else "unittest"
    if report and report.format in OF_PYTEST:
        return "pytest"
    if _is_set_up_for_pytest(setup.project) or (test and not is_dotted(test) and not manages):
        return "pytest"
    if manages and not (test and "::" in test and _has_pytest(setup.python)):
        return "django"
    return "pytest" if _has_pytest(setup.python) else "unittest"


def is_dotted(test: str) -> bool:
    return not (any(mark in test.partition("[")[0] for mark in ":/\\") or test.endswith(".py"))


def _is_set_up_for_pytest(project: Path) -> bool:
    for folder in dict.fromkeys((Path.cwd(), project)):
        if any(each.exists() for each in (folder / "conftest.py", folder / "tests/conftest.py")):
            return True
        if has_pytest_settings(folder):
            return True
    return False


def has_pytest_settings(folder: Path) -> bool:
    for name in PYTEST_FILES:
        with suppress(OSError):
            text = (folder / name).read_bytes()
            if "pytest" in name or any(section in text for section in SECTIONS):
                return True
    return False


def _has_pytest(python: Path) -> bool:
    """A Python that does not start is reported later, in the same way for every runner."""
    with suppress(OSError):
        return not subprocess.run(
            [python, "-c", HAS_PYTEST], capture_output=True, input=b""
        ).returncode
    return True
