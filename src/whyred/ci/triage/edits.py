"""Ask git what a change, or each of trunk's commits, has edited."""

import re
from pathlib import Path

from whyred.ci.triage.model import FileDiff
from whyred.core import git

PLAIN = (*git.PLAIN_DIFF, "--no-renames", "--no-relative")


def sides(project: Path, base: str, commit: str) -> list[str] | None:
    """Return the arguments for `git diff`, or None if this clone lacks either commit."""
    head = git.without_edits(commit)
    if not (git.resolved(project, base) and git.resolved(project, head)):
        return None
    return [base, head] if head == commit else [base]


def edits_between(project: Path, base: str, commit: str) -> tuple[FileDiff, ...] | None:
    if not (compared := sides(project, base, commit)):
        return None
    options = (*PLAIN, "-U0", "--no-prefix")
    diff = git.output(project, "-c", "core.quotePath=false", "diff", *options, *compared, "--")
    if diff is None:  # A partial clone could not fetch the files.
        return None
    return tuple(map(_edit, re.split(r"^diff --git ", diff, flags=re.M)[1:]))


def edits_of_merge(project: Path, old: str, base: str, head: str) -> tuple[FileDiff, ...] | None:
    """Return the edits from `old` to a merge of `head` into `base`, without having that merge."""
    fork = (git.output(project, "merge-base", "--", base, head) or "").strip()
    on_trunk, own = edits_between(project, old, base), edits_between(project, fork, head)
    return None if on_trunk is None or own is None else on_trunk + own


def paths_by_commit(project: Path, newest: str, most: int) -> dict[str, list[str]]:
    """Return the paths that each commit changed, following first parents."""
    options = (*PLAIN, "--first-parent", "-m", "--name-only", "--format=%x00%H", f"-{most}")
    log = git.output(project, "-c", "core.quotePath=false", "log", *options, newest, "--") or ""
    entries = (list(filter(None, entry.split("\n"))) for entry in log.split("\0")[1:])
    return {commit: paths for commit, *paths in entries}


def _edit(diff: str) -> FileDiff:
    names, _, rest = diff.partition("\n")
    header, _, hunks = rest.partition("\n@@")
    removed, added = (
        "\n".join(line[1:] for line in hunks.split("\n") if line[:1] == sign) for sign in "-+"
    )
    path = names[: len(names) // 2].strip('"')  # The header line names the path twice.
    return FileDiff(path, removed, added, header.startswith("deleted file"))
