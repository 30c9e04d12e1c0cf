"""Read files of a commit that a shallow clone lacks, without adding anything to that clone."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.processes import ProcessGroup

TIME_LIMIT = 60  # Seconds for each call of git
# What it takes to reach the remote. CI services keep their token in these settings.
CONNECTION = (
    r"^(http|credential|url|protocol|ssh)\.|^core\.(sshcommand|askpass)$"
    r"|^remote\.origin\.(url|proxy|uploadpack)$"
)


@dataclass(frozen=True)
class RemoteCommit:
    top: Path
    variables: dict[str, str]
    group: ProcessGroup

    def object_id(self, path: str) -> str | None:
        """Return the hash of that file, or None if the commit has no such file."""
        entry = self.git("--literal-pathspecs", "ls-tree", "FETCH_HEAD", "--", path)
        return entry.split()[2].decode() if entry else None

    def read(self, object_id: str) -> bytes:
        return self.git("cat-file", "blob", object_id)

    def git(self, *arguments: str) -> bytes:
        command = ["git", *git.NO_UPKEEP, "-c", f"core.hooksPath={os.devnull}", *arguments]
        quiet, pipe = subprocess.DEVNULL, subprocess.PIPE
        try:
            process = self.group.start(
                command, self.variables, cwd=self.top, stdin=quiet, stdout=pipe, stderr=quiet
            )
            found = process.communicate(timeout=TIME_LIMIT)[0]
        except (OSError, subprocess.TimeoutExpired):
            raise UsageError("git did not get an answer from origin") from None
        if process.returncode:
            raise UsageError("git cannot fetch from origin")
        return found


@contextmanager
def fetched(top: Path, revision: str) -> Iterator[RemoteCommit]:
    """Fetch a commit of `origin` into a temporary repository. Its files come when they are read."""
    if not git.output(top, "remote", "get-url", "origin"):
        raise UsageError("git has no remote named origin")
    hashing = (git.output(top, "rev-parse", "--show-object-format") or "").strip()
    with tempfile.TemporaryDirectory(prefix="whyred-") as folder, ProcessGroup() as group:
        commit = RemoteCommit(top, _variables(top) | {"GIT_DIR": folder}, group)
        commit.git("init", "--bare", "--template=", f"--object-format={hashing}")
        commit.git(
            "fetch", "--depth=1", "--filter=blob:none", "--no-tags", "--", "origin", revision
        )
        yield commit


def _variables(top: Path) -> dict[str, str]:
    """Pass the clone's settings in the environment, so that no token is written to a file."""
    variables = git.without_repository(os.environ)
    variables.pop("GIT_OBJECT_DIRECTORY", None)
    count = int(variables.get("GIT_CONFIG_COUNT") or 0)
    for setting in git.paths(top, "config", "--local", "--includes", "--get-regexp", CONNECTION):
        key, has_value, value = setting.partition("\n")
        variables[f"GIT_CONFIG_KEY_{count}"] = key
        variables[f"GIT_CONFIG_VALUE_{count}"] = value if has_value else "true"
        count += 1
    no_questions = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
    return variables | no_questions | {"GIT_CONFIG_COUNT": str(count)}
