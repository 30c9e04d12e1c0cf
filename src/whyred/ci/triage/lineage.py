"""Ask git for the base, and for the commits that do not contain the change."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from whyred.ci.triage.model import Lineage
from whyred.core import git
from whyred.core.origin.model import Origin

MOST_COMMITS = 1000  # On either side of the base
_REVERTS = re.compile(r"This reverts commit ([\da-f]{7,64})")


def find_base(project: Path, where: Origin, trunk: str | None) -> str | None:
    """Return the commit's merge base with trunk, or its parent if it is on trunk."""
    commit = git.without_edits(where.commit or "")
    if not git.resolved(project, commit):
        return None
    # Even a shallow clone has these.
    header = (git.output(project, "cat-file", "commit", commit) or "").partition("\n\n")[0]
    parents: list[str] = re.findall(r"^parent (\w+)$", header, re.M)
    fork = trunk and (git.output(project, "merge-base", commit, trunk) or "").strip()
    if fork and (fork != commit or commit != where.commit):
        return fork
    if fork and trunk and not _is_on_first_parents(project, commit, trunk):  # It has been merged.
        merges = git.lines(project, "rev-list", "--first-parent", f"{commit}..{trunk}")[::-1]
        landing = next(each for each in merges if git.is_ancestor(project, commit, each))
        return (git.output(project, "merge-base", commit, f"{landing}^") or "").strip() or None
    return next(iter(parents), None) if fork else _stated_base(project, commit, parents, where)


def _stated_base(project: Path, commit: str, parents: list[str], where: Origin) -> str | None:
    """Return the base according to the CI service, for when git cannot compare with trunk."""
    if parents[1:] and (where.is_trial_merge or parents[1] == where.head):
        return parents[0]
    if parents and where.is_one_commit and commit == where.head:
        return parents[0]
    if not where.base:
        return None
    fork = git.output(project, "merge-base", "--", commit, where.base) or where.base
    return None if fork.strip() == where.commit else fork.strip()


def trace(project: Path, commit: str, base: str, trunk: str | None) -> Lineage:
    """Return the commits around the base, or only the base if git does not know it."""
    if not git.resolved(project, base):
        return Lineage((base,))
    most = f"--max-count={MOST_COMMITS}"
    before = git.lines(project, "rev-list", "--first-parent", most, base)
    after = []
    if trunk:
        since = git.lines(project, "rev-list", "--first-parent", "--reverse", f"{base}..{trunk}")
        if since and git.is_ancestor(project, base, since[0]):
            after = since[:MOST_COMMITS]
    reverted = tuple(reverted_spans(project, [*before[::-1], *after]))
    return Lineage((*before,), (*_until_landing(project, commit, base, after),), (), reverted)


def is_shallow(project: Path, lineage: Lineage) -> bool:
    if not git.resolved(project, lineage.base or ""):
        return True
    is_cut = git.output(project, "rev-parse", "--is-shallow-repository") == "true\n"
    return is_cut and len(lineage.before) < MOST_COMMITS


def _is_on_first_parents(project: Path, commit: str, trunk: str) -> bool:
    line = git.lines(project, "rev-list", "--first-parent", "--parents", f"{commit}..{trunk}")
    return not line or line[-1].split()[1:2] == [commit]


def _until_landing(project: Path, commit: str, base: str, after: list[str]) -> Iterator[str]:
    """Yield trunk's commits up to the change's landing, spotting a squash by its edited lines."""
    head = git.resolved(project, git.without_edits(commit))
    if not (after and head):  # Without the change, any later commit could be its landing.
        return iter(())
    span = f"{base}..{after[-1]}"
    own = set(git.lines(project, "rev-list", f"{base}..{head}"))
    merging = git.lines(project, "rev-list", "--parents", "--topo-order", "--reverse", span)
    for name, *parents in map(str.split, merging):
        if not own.isdisjoint(parents):
            own.add(name)
    sides = [base, head] if commit == head else [base]
    options = ("-U0", *git.PLAIN_DIFF, "--no-renames")
    diff = git.output(project, "diff", *options, *sides)
    changed = git.paths(project, "diff", "--name-only", "--no-renames", *sides)
    paths = [f":(top,literal){path}" for path in changed[:MOST_COMMITS]]
    log = ("log", "--first-parent", "-m", "-p", "--format=%x00%H", *options, span, "--", *paths)
    patches = git.output(project, *log) if paths else ""
    if diff is None or patches is None:  # A partial clone could not fetch the files.
        return iter(())
    ours = _edits(diff)
    for patch in patches.split("\0")[1:]:
        theirs = _edits(patch)
        if 2 * len(ours & theirs) >= min(len(ours), len(theirs)):
            own.add(patch.partition("\n")[0])
    return takewhile(lambda each: each not in own, after)


def _edits(diff: str) -> set[str]:
    """Return the lines that a diff adds, or those that it removes if it adds none."""
    edited = [line for line in diff.split("\n") if not line.startswith(("+++ ", "--- "))]
    added, removed = ({e for e in edited if e[:1] == sign and e[1:].strip()} for sign in "+-")
    return added or removed


def reverted_spans(project: Path, line: Sequence[str]) -> Iterator[frozenset[str]]:
    """Yield the commits between each reverted change and its revert; either may be in a merge.

    `line` holds first parents, oldest first.
    """
    span = [line[-1], *([f"^{line[0]}^"] if git.resolved(project, f"{line[0]}^") else [])]
    grep = ("--fixed-strings", "--grep=This reverts commit", "--format=%x00%H %B")
    place = {commit: n for n, commit in enumerate(line)}

    def arrival(commit: str) -> int:
        if (full := git.resolved(project, commit)) in place:
            return place[full]
        return bisect_left(line, True, key=lambda each: git.is_ancestor(project, commit, each))

    for entry in (git.output(project, "log", *grep, *span) or "").split("\0")[1:]:
        for undone in _REVERTS.findall(entry):
            yield frozenset(line[arrival(undone) : arrival(entry.partition(" ")[0])])
