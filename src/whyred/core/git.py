"""Run git's read-only commands."""

import atexit
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from whyred.core.errors import UsageError
from whyred.core.files import write_file

ChangedLines = dict[str, list[tuple[int, int]]]  # Inclusive ranges of lines, by real path
WHOLE_FILE = 1, sys.maxsize
TRUNK_NAMES = ["main", "master", "trunk"]
LOCAL_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
SOURCES = ("*.py", "*.txt", "*.rst", "*.md")  # What pytest collects
# Without these, git rewrites its index after a file is touched. With them, a diff of names alone
# lists such a file too.
READ_ONLY = ("git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false")
NO_UPKEEP = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")  # A fetch would start these.
PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv")  # textconv may cache in a ref.


def output(folder: Path, *arguments: str) -> str | None:
    """Return what git prints, or None if it fails or is not installed."""
    try:
        found = offline(folder, *arguments)
        if found is None and (variables := _fetching_elsewhere(folder.absolute())):
            found = _run(folder, (*NO_UPKEEP, *arguments), variables)
    except OSError:
        return None
    return None if found is None else os.fsdecode(found)


def offline(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """Do the same in bytes, without fetching the objects that a partial clone lacks."""
    return _run(folder, arguments, {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}, given)


def _run(
    folder: Path, arguments: Sequence[str], variables: dict[str, str], given: bytes = b""
) -> bytes | None:
    command, environment = [*READ_ONLY, *arguments], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, input=given)
    return None if done.returncode else done.stdout


@cache
def _fetching_elsewhere(folder: Path) -> dict[str, str]:
    """If this is a partial clone, return variables that make git fetch into a temporary folder."""
    found = offline(folder, "rev-parse", "--git-path", "objects")
    objects = folder / os.fsdecode(found or b"").removesuffix("\n")
    if not (found and any(objects.glob("pack/*.promisor"))):
        return {}
    scratch = Path(tempfile.mkdtemp(prefix="whyred-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    write_file(scratch / "info" / "alternates", os.fsencode(objects))
    return {"GIT_OBJECT_DIRECTORY": str(scratch)}


def without_repository(variables: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that, inside a hook, point git at the user's repository."""
    return {name: value for name, value in variables.items() if name not in LOCAL_VARIABLES}


def paths(folder: Path, *arguments: str) -> list[str]:
    return (output(folder, arguments[0], "-z", *arguments[1:]) or "").split("\0")[:-1]


def lines(folder: Path, *arguments: str) -> list[str]:
    return (output(folder, *arguments) or "").split("\n")[:-1]


def resolved(folder: Path, revision: str) -> str | None:
    """Return the commit's full hash, or None if this clone lacks it."""
    wanted = f"{revision}^{{commit}}"
    found = output(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", wanted)
    return found and found.strip()


def branch(folder: Path) -> str | None:
    """Return the branch that is checked out, or None if HEAD is detached."""
    found = output(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    return found and found.strip()


def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    return output(folder, "merge-base", "--is-ancestor", "--", older, newer) is not None


def trunk_names(folder: Path, name: str | None) -> list[str]:
    """Return the given name, or else the remote's default branch, or else the usual names."""
    found = name or output(folder, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
    return [name or found.strip().removeprefix("origin/")] if found else TRUNK_NAMES


def trunk_tip(folder: Path, name: str | None) -> str | None:
    """Return the latest commit of the named branch or, without a name, of the default one."""
    if not name:
        return next(filter(None, (trunk_tip(folder, n) for n in trunk_names(folder, None))), None)
    return resolved(folder, f"origin/{name}") or resolved(folder, name)


def without_edits(commit: str) -> str:
    """Remove the `+DIGEST` with which the history marks a commit that had uncommitted edits."""
    return re.sub(r"(?<=[\da-f]{40})\+\w+$", "", commit)


def changed_lines(folder: Path, base: str) -> ChangedLines:
    """Return the lines that the working tree has changed since it branched from `base`."""
    if not (top := (output(folder, "rev-parse", "--show-toplevel") or "").removesuffix("\n")):
        raise UsageError(f"{folder} is not in a git repository", "leave out --changed")
    root = Path(top)
    if not (fork := (output(root, "merge-base", "--end-of-options", base, "HEAD") or "").strip()):
        hint = "name the base, as in --changed origin/main; in CI, fetch the full history"
        raise UsageError(f"cannot find where HEAD left {base}", hint)
    found: ChangedLines = {}
    for name in paths(root, "ls-files", "--others", "--exclude-standard", "--", *SOURCES):
        found[os.path.realpath(root / name)] = [WHOLE_FILE]
    counting = ("diff", "-z", "--numstat", "--no-renames", "--no-textconv")
    if (counts := output(root, *counting, fork, "--", *SOURCES)) is None:
        hint = "in a partial clone, run `git fetch --refetch --no-filter`"
        raise UsageError(f"git cannot read the files of {base}", hint)
    edited = {each.split("\t", 2)[2] for each in counts.split("\0")[:-1]}
    fields = iter(paths(root, "diff", "--name-status", "--find-renames", fork, "--", *SOURCES))
    for status in fields:
        names = [next(fields) for _ in range(2 if status.startswith("R") else 1)]
        if names[-1] not in edited:  # It was only touched.
            continue
        literal = [f":(literal){name}" for name in names]
        options = ("-U0", "--find-renames", *PLAIN_DIFF, "--ignore-cr-at-eol")
        diff = output(root, "diff", *options, fork, "--", *literal) or ""
        hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff, re.M)
        # Where lines were only removed, the count is 0, and the lines on either side stand in.
        spans = [(int(first), int(first) + abs(int(count or 1) - 1)) for first, count in hunks]
        found[os.path.realpath(root / names[-1])] = [WHOLE_FILE] if status == "A" else spans
    return found
