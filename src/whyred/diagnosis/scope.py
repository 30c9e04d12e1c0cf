"""Collect only what the failing run did, where the working folder has other tests too."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from whyred.core.ids import file_of
from whyred.reports import Report
from whyred.reports.logged_run import failing_tests
from whyred.trials.choosing import has_pytest_settings
from whyred.trials.saved import NOT_SOURCES

MOST_FILES = 100  # pytest's time grows with the square of the files that it is given.
NAME_SETTINGS = ("-c", "--config-file", "--rootdir")
TEST_FILES = ("test_*.py", "*_test.py")


def logged_files(report: Report, arguments: tuple[str, ...], test: str | None) -> tuple[str, ...]:
    """Return the log's files as paths for pytest, or none if the usual collection is wanted."""
    session = report.main
    if len(report.sessions) > 1 or not session.names_every_file:
        return ()
    if _name_tests(arguments):
        return ()
    results = (*session.results, *session.uncollected)
    named = [*(file for file, _ in session.marks), *(file_of(each.test) for each in results)]
    files = {os.path.normpath(file.replace("\\", "/")) for file in named}
    are_here = all(os.path.isfile(file) and not file.startswith(("-", "@")) for file in files)
    if not (are_here and 0 < len(files) <= MOST_FILES):
        return ()
    if test and os.path.relpath(file_of(test)) not in files:
        return ()
    if not any(_has_tests(file) for file in _test_files() if file not in files):
        return ()
    return tuple(sorted(files, key=lambda file: Path(file).parts))


def subproject(
    report: Report | None, arguments: tuple[str, ...], test: str | None
) -> tuple[Path, bool] | None:
    """Return the subfolder whose own pytest settings hold for the failing tests, if there is one.

    pytest reads them only if it is given a path in there. The flag says whether it likely was.
    """
    if _name_tests(arguments) or any(word.startswith(NAME_SETTINGS) for word in arguments):
        return None
    here, rootdir = Path.cwd(), report.main.rootdir if report else ""
    if report and report.format == "cache":
        return (Path(rootdir).relative_to(here), True) if here in Path(rootdir).parents else None
    tests = [test] if test else failing_tests(report) if report else ()
    files = [here / os.path.normpath(file_of(each).replace("\\", "/")) for each in tests]
    if not (files and all(os.path.isfile(file) and here in file.parents for file in files)):
        return None
    common = Path(os.path.commonpath([file.parent for file in files])).relative_to(here)
    folder = next(filter(has_pytest_settings, [common, *common.parents][:-1]), None)
    if folder and rootdir:
        is_its_rootdir = rootdir.replace("\\", "/").endswith(f"/{folder.as_posix()}")
        return (folder, True) if is_its_rootdir else None
    return (folder, not has_pytest_settings(here)) if folder else None


def _name_tests(arguments: tuple[str, ...]) -> bool:
    return any(os.path.exists(file_of(word)) for word in arguments) or "--pyargs" in arguments


def _test_files() -> Iterator[str]:
    for folder, folders, names in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "." and name not in NOT_SOURCES]
        if "pyvenv.cfg" in names:
            folders.clear()
        for name in names:
            if any(fnmatch(name, pattern) for pattern in TEST_FILES):
                yield os.path.normpath(os.path.join(folder, name))


def _has_tests(file: str) -> bool:
    """A file without any does not show in a log, though importing it may be the cause."""
    with suppress(OSError):
        return b"def test" in Path(file).read_bytes()
    return False
