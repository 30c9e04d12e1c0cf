"""One private copy of the checkout, which can show any version of its files."""

import os
import shutil
import time
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

from whyred.core import git
from whyred.trials.copies.checkout import (
    EXECUTABLE,
    LARGE_FILE,
    LINK,
    Checkout,
    File,
    Files,
    holds_packages,
)
from whyred.trials.model.code import Unavailable
from whyred.trials.saved import MOST_FILES

LEFT_OUT = {".git", ".whyred", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
BUILD_OUTPUT = {"build", "dist", "out", "target", ".next", ".gradle"}
LARGE_FOLDER, LARGE_FOLDER_FILES = 128 << 20, 5000  # Larger ignored folders are linked.
MOST_NEIGHBOURS = 200


class Copy:
    """What is linked and not copied has the protection that any of the user's files have."""

    def __init__(self, checkout: Checkout, folder: Path) -> None:
        self.checkout, self.folder, self.top = checkout, folder, folder / checkout.top.name
        self.shown: Files = {}
        self._times: dict[str, int] = {}
        self._files_left = MOST_FILES
        self._copy_folder("")
        self._link_neighbours()
        if (checkout.top / ".git").exists():
            self._make_repository()

    def show(self, files: Files, commit: str | None) -> None:
        """Hold today's files, with those in their place."""
        stale = [path for path in self.shown if path not in files]
        changed = {path: self.checkout.today(path) for path in stale}
        changed |= {path: file for path, file in files.items() if self.shown.get(path, 0) != file}
        for path in sorted(changed, reverse=True):
            self._remove(path)
        for path, file in changed.items():
            if file:
                self._write(path, file)
                if path in stale:  # A build then sees that today's output is up to date.
                    with suppress(OSError):
                        shutil.copystat(
                            self.checkout.top / path, self.top / path, follow_symlinks=False
                        )
        self.shown = files
        if (self.top / ".git").exists():
            (self.top / ".git/HEAD").write_text(f"{commit or self.checkout.head}\n")

    def _copy_folder(self, relative: str) -> None:
        (self.top / relative).mkdir(parents=True)
        for entry in list(os.scandir(self.checkout.top / relative)):
            path = f"{relative}/{entry.name}".lstrip("/")
            if entry.name not in LEFT_OUT and entry.path != str(self.folder.parent):
                with suppress(
                    PermissionError, FileNotFoundError
                ):  # The tests cannot read it either.
                    self._copy(entry, path)

    def _copy(self, entry: os.DirEntry[str], path: str) -> None:
        source, target = Path(entry.path), self.top / path
        self._files_left -= 1
        if self._files_left < 0:
            raise Unavailable(f"the checkout has more than {MOST_FILES:,} files to copy")
        if entry.is_symlink():
            target.symlink_to(self._moved(os.readlink(source)))
        elif entry.is_file() and entry.stat().st_size <= LARGE_FILE:
            shutil.copy2(source, target)
        elif entry.name == "node_modules":
            self._link_packages(source, target)
        elif os.name == "nt" and entry.is_dir() and holds_packages(source):
            with suppress(OSError):  # Links need a privilege there, and trials use the real one.
                target.symlink_to(source, target_is_directory=True)
        elif not entry.is_dir() or holds_packages(source):
            target.symlink_to(source)
        elif path not in self.checkout.ignored or not _is_large(source):
            self._copy_folder(path)
        elif entry.name not in BUILD_OUTPUT:  # Other code must not build into the user's folder.
            target.symlink_to(source)

    def _link_packages(self, source: Path, target: Path) -> None:
        """Link each package by itself, so that a workspace's own packages stay in the copy."""
        target.mkdir()
        for entry in source.iterdir():
            if entry.is_symlink():
                (target / entry.name).symlink_to(self._moved(os.readlink(entry)))
            elif entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
                self._link_packages(entry, target / entry.name)
            elif entry.name != ".cache":
                (target / entry.name).symlink_to(entry)

    def _moved(self, link: str) -> str:
        top = f"{self.checkout.top}{os.sep}"
        return str(self.top / link.removeprefix(top)) if link.startswith(top) else link

    def _link_neighbours(self) -> None:
        """Keep paths such as `../data` working."""
        with suppress(OSError):
            for path in islice(self.checkout.top.parent.iterdir(), MOST_NEIGHBOURS):
                if path not in (self.checkout.top, self.folder.parent):
                    (self.folder / path.name).symlink_to(path)

    def _make_repository(self) -> None:
        """Give the copy a `.git` that borrows the objects, for tests that ask git for a version."""
        source, target = self.checkout.top, self.top / ".git"
        asked = [word for name in ("objects", "index", "shallow") for word in ("--git-path", name)]
        objects, *files = (source / each for each in git.lines(source, "rev-parse", *asked))
        (target / "refs").mkdir(parents=True)
        (target / "objects/info").mkdir(parents=True)
        (target / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        (target / "packed-refs").write_bytes(os.fsencode(git.output(source, "show-ref") or ""))
        for file in filter(Path.exists, files):
            shutil.copy(file, target)

    def _remove(self, path: str) -> None:
        target = self.top / path
        if not (os.path.lexists(target) and self._own_parents(path)):
            return
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink()
        for folder in Path(path).parents[:-1]:  # Python would import an empty one as a package.
            if set(os.listdir(self.top / folder)) - {"__pycache__"}:
                break
            shutil.rmtree(self.top / folder)

    def _write(self, path: str, file: File) -> None:
        if not self._own_parents(path):
            raise Unavailable(f"{path} lies below a link")
        (target := self.top / path).parent.mkdir(parents=True, exist_ok=True)
        if file.mode == LINK:
            target.symlink_to(self._moved(os.fsdecode(file.contents)))
            return
        with target.open("xb") as written:
            written.write(file.contents)
        target.chmod(0o755 if file.mode == EXECUTABLE else 0o644)
        # Cached bytecode goes by whole seconds, so each version of a file needs another one.
        self._times[path] = max(int(time.time()), self._times.get(path, 0) + 1)
        os.utime(target, (self._times[path],) * 2)

    def _own_parents(self, path: str) -> bool:
        """Make sure that no link leads from the path out of the copy. Return False if one does."""
        for parent in reversed(Path(path).parents[:-1]):
            target, source = self.top / parent, self.checkout.top / parent
            if not target.is_symlink():
                continue
            if os.readlink(target) != str(source):
                return False
            target.unlink()  # It is one of ours, which can become a folder of links.
            target.mkdir()
            for entry in source.iterdir():
                (target / entry.name).symlink_to(entry)
        return True


def _is_large(folder: Path) -> bool:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    totals = accumulate(os.lstat(path).st_size for path in paths)
    return any(n >= LARGE_FOLDER_FILES or size > LARGE_FOLDER for n, size in enumerate(totals))
