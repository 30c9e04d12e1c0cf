"""Read the history of a checkout."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from whyred.core import git
from whyred.trials.copies.checkout import PARTIAL_CLONE
from whyred.trials.model.code import Unavailable

MOST_COMMITS = 5000
MOST_PATHS = 200  # On one command line
LOG = ("log", "--first-parent", "-m", "--no-renames", "--no-show-signature", "--no-color")
SHORTEST_LINE = 4  # Shorter ones, such as `}`, say nothing of where they came from.


class Commit(NamedTuple):
    id: str | None  # None is the uncommitted work.
    subject: str
    parents: tuple[str, ...]
    files: tuple[str, ...]  # In which it differs from its first parent


def first_parents(top: Path, tip: str) -> list[Commit]:
    """Return the commit and its line of first parents, newest first."""
    options = ("-z", "--name-only", "--format=%x01%H %P%x02%s", f"--max-count={MOST_COMMITS}")
    if (log := git.offline(top, *LOG, *options, tip, "--")) is None:
        raise Unavailable(PARTIAL_CLONE)
    commits = []
    for record in re.split(r"(?:^|\0)\x01", os.fsdecode(log))[1:]:
        header, _, files = record.partition("\0")
        ids, _, subject = header.partition("\x02")
        commit, *parents = ids.split()
        paths = filter(None, files.removeprefix("\n").split("\0"))
        commits.append(Commit(commit, subject, tuple(parents), tuple(paths)))
    return commits


def short(commit: str | None) -> str:
    return commit[:7] if commit else "today's files"


def base(top: Path, one: str, other: str) -> list[str]:
    """Return the commit at which the two branched, if they share one."""
    return git.lines(top, "merge-base", one, other)


def age(top: Path, commit: str) -> int:
    return int(git.output(top, "rev-list", "--count", "--ancestry-path", f"{commit}..HEAD") or 0)


def is_shallow(top: Path) -> bool:
    return git.output(top, "rev-parse", "--is-shallow-repository") == "true\n"


def place_of(top: Path, line: list[Commit], commit: str) -> int | None:
    """Return the index of the newest commit of that line that is this one or its ancestor."""
    places = {each.id: index for index, each in enumerate(line)}
    if commit in places:
        return places[commit]
    tip = next(filter(None, places))
    after = git.lines(top, "rev-list", "--first-parent", "--count", tip, f"^{commit}", "--")
    index = places[tip] + int(after[0]) if after else len(line)
    return index if index < len(line) else None


def possible_reverts(top: Path, guilty: Commit, files: Sequence[str], tip: str) -> set[str]:
    """Return the later commits that remove a line which the guilty one added, or the reverse."""
    paths = [f":(literal){path}" for path in files[:MOST_PATHS]]
    options = ("-p", "-U0", *git.PLAIN_DIFF, "--format=%x01%H")
    log = git.offline(top, *LOG, *options, f"{guilty.parents[0]}..{tip}", "--", *paths)
    text = os.fsdecode(log or b"")
    patches = dict(each.partition("\n")[::2] for each in re.split(r"(?m)^\x01", text)[1:])
    opposite = {
        (not is_added, line) for is_added, line in _changes(patches.pop(guilty.id or "", ""))
    }
    return {commit for commit, patch in patches.items() if opposite.intersection(_changes(patch))}


def _changes(patch: str) -> Iterable[tuple[bool, bytes]]:
    for sign, line in re.findall(r"(?m)^([-+])(?![-+]{2} )(.*)", patch):
        if len(line.strip()) >= SHORTEST_LINE:
            yield sign == "+", os.fsencode(line.strip())
