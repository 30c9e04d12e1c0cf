"""Lend each trial of other code a copy of the checkout that shows that version."""

import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from whyred.core.settings import repository_of
from whyred.trials.copies.checkout import Checkout
from whyred.trials.copies.copy import Copy
from whyred.trials.model.code import Code, Unavailable
from whyred.trials.model.suite import Configuration, Setup
from whyred.trials.saved import list_files
from whyred.trials.workspace import Workspace


class Copies:
    def __init__(self, setup: Setup, workspace: Workspace) -> None:
        self.setup, self.workspace = setup, workspace
        self.checkout = Checkout(repository_of(setup.project.resolve()))
        self.import_roots: list[str] = []  # Of the project's packages that are installed as copies
        self._site_folders: list[Path] = []
        self._idle: list[Copy] = []
        self._lock = threading.Lock()

    def find_installed(self, site_folders: Iterable[str]) -> None:
        """Find what `pip install .` has copied from the checkout, as tests must not import that."""
        self._site_folders = list(map(Path, site_folders))
        origins = (p for site in self._site_folders for p in site.glob("*-info/direct_url.json"))
        for folder in filter(None, map(_installed_from, origins)):
            if folder.is_relative_to(self.checkout.top):
                folder = folder if folder.is_dir() else self.setup.project  # It was a wheel.
                self.import_roots.append(
                    str(folder / "src" if (folder / "src").is_dir() else folder)
                )

    def find_installed_files(self, paths: Iterable[str]) -> None:
        """Do the same for those modules, even if nothing says where they were installed from."""
        for path in (Path(each) for each in paths if each.endswith(".py")):
            for folder in path.parents[::-1]:
                root, name = self.checkout.top / folder, path.relative_to(folder)
                if (root / "__init__.py").exists() or str(root) in self.import_roots:
                    break
                if any((site / name).exists() for site in self._site_folders):
                    self.import_roots.append(str(root))
                    break

    @staticmethod
    def for_any_copy(
        found: Configuration, copy: dict[str, Any], earlier: Configuration | None
    ) -> Configuration:
        """Give it the checkout's own paths, and the flags that other versions have needed."""
        needed = [flag for flag in (earlier.flags if earlier else ()) if flag not in found.flags]

        def back(*words: str) -> tuple[str, ...]:
            return tuple(word.replace(copy["top"], copy["original"]) for word in words)

        options, flags = back(*found.options, *needed), (*found.flags, *needed)
        root, ini, *paths = back(found.root, found.ini, *found.paths)
        return Configuration(root, ini, tuple(paths), options, flags, found.toolchain)

    @contextmanager
    def lend(self, code: Code, *, is_undone: bool) -> Iterator[dict[str, Any]]:
        """Yield a job's `copy` entry, for `probe/copies.py`. Raises Unavailable.

        `is_undone` says that all of a trial's changes to files are undone after it.
        """
        copy = self._showing(code)
        before = None if is_undone else list_files(copy.top)
        try:
            yield {
                "original": str(self.checkout.top),
                "top": str(copy.top),
                "import_roots": self.import_roots,
                "build": self.setup.build,
            }
        finally:
            if is_undone or list_files(copy.top) == before:
                with self._lock:
                    self._idle.append(copy)
            else:
                shutil.rmtree(copy.folder, ignore_errors=True)

    def _showing(self, code: Code) -> Copy:
        files = self.checkout.files(code)
        with self._lock:
            copy = max(self._idle, key=lambda each: each.shown == files, default=None)
            self._idle = [each for each in self._idle if each is not copy]
        try:
            copy = copy or Copy(self.checkout, Path(tempfile.mkdtemp(dir=self.workspace.outside())))
            copy.show(files, code.commit)
        except OSError as error:
            raise Unavailable(f"the checkout could not be copied ({error.strerror})") from None
        return copy


def _installed_from(record: Path) -> Path | None:
    """Read a distribution's `direct_url.json`. Return None for an editable one."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        origin = msgspec.json.decode(record.read_bytes())
        address = urlsplit(origin["url"])
        if address.scheme == "file" and not origin.get("dir_info", {}).get("editable"):
            from urllib.request import url2pathname  # Slow to import, and seldom needed

            return Path(url2pathname(address.path)).resolve()
    return None
