"""Make temporary checkouts whose tests import their own code, not the user's working tree."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError


@contextmanager
def worktree(top: Path, commit: str) -> Iterator[Path]:
    """Check out a commit without hooks, outside the project so pytest ignores its settings."""
    folder = Path(tempfile.mkdtemp(prefix="whyred-")).resolve()
    tree, quiet = folder / top.name, ("-c", f"core.hooksPath={os.devnull}")
    try:
        # A clone that borrows the objects, since `git worktree` would write into the user's .git
        cloned = git.output(
            folder, *quiet, "clone", "--shared", "--no-checkout", str(top), str(tree)
        )
        objects = (
            git.output(top, "rev-parse", "--path-format=absolute", "--git-path", "objects") or ""
        )
        if cloned is not None:  # A shallow clone is not shared, and lacks loose commits.
            (tree / ".git/objects/info/alternates").write_text(objects)
        if cloned is None or git.output(tree, *quiet, "checkout", "--detach", commit) is None:
            raise UsageError(f"git cannot check out {commit}", "fetch it, or leave out --rerun")
        yield tree
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def import_roots(top: Path, python: Path, changed: Sequence[str]) -> list[Path]:
    """Return the folders of changed packages and editable installs, relative to `top`."""
    script = "import sys; sys.stdout.buffer.write('\\0'.join(sys.path).encode(errors='replace'))"
    listed = subprocess.run([python, "-c", script], capture_output=True, stdin=subprocess.DEVNULL)
    entries = (Path(each).resolve() for each in listed.stdout.decode().split("\0") if each)
    roots = [e for e in entries if e.is_relative_to(top) and "site-packages" not in e.parts]
    for path in changed:
        packages = [p for p in (top / path).parents if (p / "__init__.py").exists()]
        roots += [package.parent for package in packages[-1:]]
        roots += [p for p in (top / path).parents if p.name == "src"]
    inside = (root.relative_to(top) for root in (*roots, top) if root.is_relative_to(top))
    return list(dict.fromkeys(inside))
