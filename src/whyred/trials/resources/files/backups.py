"""Keep the versions of the user's files that the journal displaces."""

import hashlib
import os
import shutil
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 1 << 30  # For one call; past it, the oldest of the trials' own versions go.
KEPT_FOR = 14 * 86400  # Seconds


class Backups:
    """A folder that is made when it is first needed. A version is kept once."""

    def __init__(self, top: Path, project: Path) -> None:
        self.folder, self.project = top / time.strftime("%Y%m%d-%H%M%S"), project.resolve()
        self.versions: dict[str, dict[bytes, None]] = {}  # By path, their digests
        self.copies = deque[tuple[Path, int]]()
        self.size = 0

    def keep(
        self, path: str, source: str | Path, *, is_original: bool = False, may_move: bool = False
    ) -> None:
        """Keep `source` as a version of `path`, or raise OSError.

        An original is never deleted to make room. A move works even on a full disk.
        """
        with open(source, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        if digest in (versions := self.versions.get(path, {})) and not is_original:
            return
        inside = Path(path).is_relative_to(self.project)
        name = os.path.relpath(path, self.project) if inside else os.path.splitdrive(path)[1]
        copy = self.folder / name.lstrip("/\\")
        while copy.exists():
            copy = copy.with_name(f"{Path(path).name}.{len(versions) + 1}-{os.urandom(2).hex()}")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if may_move and os.stat(source).st_nlink == 1:
            shutil.move(source, copy)
        else:
            shutil.copyfile(source, copy)
        self.versions[path] = versions | {digest: None}
        if not is_original:
            self.copies.append((copy, size := copy.stat().st_size))
            self.size += size

    def make_room(self) -> None:
        while self.size > MOST_BYTES and len(self.copies) > 1:
            oldest, size = self.copies.popleft()
            oldest.unlink(missing_ok=True)
            self.size -= size

    def forget_earlier_calls(self) -> None:
        for folder in self.folder.parent.glob("*"):
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - KEPT_FOR:
                    shutil.rmtree(folder)
