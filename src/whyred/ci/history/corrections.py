"""Ask git which of trunk's commits were reverted or reworked by the very next one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from whyred.core import git

PROSE = re.compile(r"(^|/)(docs?/|README|CHANGE|NEWS)|\.(md|rst|txt)$", re.I)
MOST_LACKING = 200

Files = dict[str, tuple[str, str]]  # The blob ids before and after, by path


def corrected_commits(project: Path, line: Sequence[str]) -> frozenset[str]:
    """Return those of a line, newest first. A test that failed only on one of them is not flaky."""
    return corrected_among(files_by_commit(project, line))


def files_by_commit(project: Path, line: Sequence[str]) -> list[tuple[str, Files]]:
    options = ("--first-parent", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=%x00%H")
    # git may lack the newest ones.
    starts = [each for each in line[:MOST_LACKING] if re.fullmatch(r"[\da-f]{40,64}", each)]
    command = "log", *options, f"--max-count={len(line)}", "--ignore-missing", *starts, "--"
    log = (git.output(project, *command) if starts else None) or ""
    found = {entry.split("\n")[0]: _files(entry) for entry in log.split("\0")[1:]}
    return [(commit, found.get(commit, {})) for commit in line]


def corrected_among(commits: Sequence[tuple[str, Files]]) -> frozenset[str]:
    uses = Counter(path for _, files in commits for path in files)

    def reworks(later: Files, earlier: Files) -> bool:
        """Ignore a file that most commits touch, unless the later one restores it exactly."""
        return any(
            later[path][1] == earlier[path][0] or 2 * uses[path] <= len(commits)
            for path in later.keys() & earlier.keys()
        )

    return frozenset(
        commit for (_, later), (commit, files) in pairwise(commits) if reworks(later, files)
    )


def _files(entry: str) -> Files:
    found = re.findall(r"^:\d+ \d+ (\w+) (\w+) \w+\t(.*)$", entry, re.M)
    return {path: (old, new) for old, new, path in found if not PROSE.search(path)}
