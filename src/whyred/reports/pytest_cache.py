"""Read the tests that failed last from pytest's cache, as `pytest --lf` does."""

import json
import os
import re
import time
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, read_text
from whyred.core.ids import file_of, is_file
from whyred.core.settings import PYTEST_FILES, repository_of
from whyred.reports.model import Shuffle
from whyred.reports.results import Attempt, Report, Session

NAME = "pytest's cache"
DEFAULT_FOLDER = ".pytest_cache"
LARGEST = 64 * 2**20
_CACHE_DIR = re.compile(r"""^cache_dir\s*=\s*["']?([^"'\r\n]+?)["']?\s*$""", re.M)
written_at = attrgetter("written_at")


class Cache:
    def __init__(self, root: Path, environment: Path | None = None) -> None:
        """Under tox, pytest keeps it in tox's `environment`."""
        self.root, self.environment = root, environment
        folder = environment / DEFAULT_FOLDER if environment else root / _folder_name(root)
        self.values = folder / "v"

    @property
    def written_at(self) -> float:
        """Each run writes the ids, but the failures only if they have changed."""
        paths = (self.values / "cache" / name for name in ("nodeids", "lastfailed"))
        return max((path.stat().st_mtime for path in paths if path.exists()), default=0)

    @property
    def has_failures(self) -> bool:
        return bool(self._value("cache/lastfailed"))

    def report(self) -> Report:
        failed, seed = self._value("cache/lastfailed"), self._value("randomly_seed")
        named = failed if isinstance(failed, dict) else ()
        present = [test for test in named if os.path.exists(self.root / file_of(test))]
        # A crash leaves the cache of an earlier run.
        when = time.strftime("on %Y-%m-%d at %H:%M", time.localtime(self.written_at))
        session = Session(
            unplaced=tuple(Attempt(test, "failed") for test in present if not is_file(test)),
            uncollected=tuple(Attempt(test, "failed") for test in present if is_file(test)),
            shuffle=Shuffle(seed if isinstance(seed, int) else None),
            rootdir=str(self.root),
            notes=(f"The failures are from {NAME}, which it wrote {when}.",),
        )
        return Report(NAME, "cache", (session,))

    def _value(self, key: str) -> object:
        path = self.values / key
        try:
            return json.loads(read_text(path, LARGEST)[0]) if path.exists() else None
        except (OSError, *UNREADABLE) as error:
            raise UsageError(f"cannot read {path}: {error}", "run pytest again") from None


def latest_cache(start: Path, project: Path, of_tox: Path | None = None) -> Cache | None:
    """pytest keeps it in its rootdir. After `pytest backend`, that may be below this folder.

    `of_tox` is the environment of tox's that the user has chosen. Else any that failed counts.
    """
    top = repository_of(project)
    above = (Cache(each) for each in (start, *start.parents) if each.is_relative_to(top))
    found = (path.parent for depth in (1, 2) for path in start.glob("*/" * depth + DEFAULT_FOLDER))
    below = (Cache(each) for each in found if each.parent.name != ".tox")
    all_of_tox = (Cache(project, each) for each in project.glob(".tox/*"))
    under_tox = [Cache(project, of_tox)] if of_tox else [c for c in all_of_tox if c.has_failures]
    caches = [*islice(filter(written_at, above), 1), *filter(written_at, (*below, *under_tox))]
    return max(caches, key=written_at, default=None)


def _folder_name(root: Path) -> str:
    for name in PYTEST_FILES:
        with suppress(OSError, UsageError, *UNREADABLE):
            if found := _CACHE_DIR.search(read_text(root / name, LARGEST)[0]):
                return os.path.expanduser(os.path.expandvars(found[1]))
    return DEFAULT_FOLDER
