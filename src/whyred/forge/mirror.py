"""The bot's own clone of the repository, with trunk checked out. No code in it is ever run."""

import base64
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge.protocol import Forge, ForgeError

GIT_TIMEOUT = 1800  # Seconds for one command
EMAIL = "whyred@example.invalid"
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.autocrlf": "false",
    "commit.gpgSign": "false",
    "credential.helper": "",
    "gc.autoDetach": "false",  # A detached process would outlive the bot.
    "maintenance.autoDetach": "false",
    "rerere.enabled": "false",
}
REFUSALS = ("[rejected]", "[remote rejected]", "403", "denied")
_EDITS = re.compile(r"(?::(100644|100755) \1 \w+ \w+ M\0[^\0]+\.py\0)+")  # In `diff --raw -z`


class GitError(ForgeError):
    pass


class MergeConflict(Exception):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths


class Mirror:
    """Only one bot may use it at a time. Its commits take a given date, to be reproducible."""

    def __init__(self, path: Path, forge: Forge) -> None:
        self.path, self.forge, self._url = path, forge, cache(forge.clone_url)

    def open(self) -> None:
        if not self.path.exists():
            partial = self.path.with_name("partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            self._git("init", "--template=", folder=partial)
            partial.rename(self.path)
        top = self.path / ".git"
        for lock in (*top.glob("*.lock"), *top.glob("refs/**/*.lock")):  # Left by a kill
            lock.unlink()
        self.fetch()

    def fetch(self) -> None:
        self._fetch("--prune", "+refs/heads/*:refs/remotes/origin/*")
        if not (tip := self.tip(self.forge.trunk)):
            raise UsageError(f"{self.forge.repository} has no commit yet", "push one")
        trunk = f"refs/remotes/origin/{self.forge.trunk}"
        self._git("symbolic-ref", "refs/remotes/origin/HEAD", trunk)
        self.check_out(tip)

    def check_out(self, commit: str) -> None:
        self._git("checkout", "--quiet", "--force", "--detach", commit)
        self._git("clean", "-fdq")

    def before_changes(self, most: int, paths: str) -> list[str]:
        """Return the parent of each of the latest commits that changed those paths."""
        parents = self._git("log", "--first-parent", f"-{most}", "--format=%P", "--", paths)
        return [line.split()[0] for line in parents.splitlines() if line]

    def fetch_commit(self, commit: str) -> None:
        """Fetch the commit if it is missing, as a fork's commit is."""
        if not git.resolved(self.path, commit):
            self._fetch(f"+{commit}:refs/kept/{commit}")

    def tip(self, branch: str) -> str | None:
        """Return the branch's commit. The name is untrusted, so it is never read as a revision."""
        found = git.output(
            self.path, "show-ref", "--verify", "--hash", f"refs/remotes/origin/{branch}"
        )
        return found and found.strip()

    def branches(self) -> dict[str, str]:
        """Return the tip of each branch."""
        form = "--format=%(refname:lstrip=3) %(objectname)"
        listed = self._git("for-each-ref", form, "refs/remotes/origin/")
        return dict(line.split(" ") for line in listed.split("\n") if line)

    def fork_point(self, commit: str, other: str) -> str:
        return (git.output(self.path, "merge-base", commit, other) or "").strip()

    def age(self, commit: str) -> float:
        return time.time() - int(self.log("%ct", "-1", commit)[0])

    def has_same_files(self, commit: str, other: str) -> bool:
        return self.log("%T", "-1", commit) == self.log("%T", "-1", other)

    def changed_paths(self, head: str, target: str) -> list[str]:
        """Return the paths that `head` changes. A forge's own list of them may be truncated."""
        options = "-z", "--name-only", "--no-renames", "--ignore-submodules=none"
        return self._git("diff", *options, f"{target}...{head}").split("\0")[:-1]

    def log(self, form: str, *revisions: str) -> list[str]:
        return self._git("log", "-z", f"--format={form}", *revisions, "--").split("\0")[:-1]

    def rebased(self, head: str, target: str, onto: str, at: float) -> str:
        """Rebase only the commits that `target` lacks, because `onto` may lag behind `target`."""
        fork = self.fork_point(head, target)
        if fork == onto:
            return head
        with self.scratch(head) as folder:
            self._combine(folder, at, "rebase", "--no-autosquash", "--onto", onto, fork or onto)
            return self._head(folder)

    def merged(self, tip: str, head: str, message: str, at: float) -> str:
        with self.scratch(tip) as folder:
            self._combine(folder, at, "merge", "--no-ff", "-m", message, head)
            return self._head(folder)

    def reverted(self, tip: str, commits: Sequence[str], message: str, at: float) -> str | None:
        """Revert `commits`, newest first, in one commit. Return None if that changes nothing."""
        with self.scratch(tip) as folder:
            self._combine(folder, at, "revert", "--no-commit", "--mainline=1", *commits)
            return self._commit(folder, message, at)

    def with_file(self, tip: str, name: str, data: bytes, message: str, at: float) -> str | None:
        with self.scratch(tip) as folder:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)  # It may be a link.
            (folder / name).write_bytes(data)
            self._git("add", "--force", "--", name, folder=folder)
            return self._commit(folder, message, at)

    def patched(self, tip: str, diff: str, below: str, message: str, at: float) -> str | None:
        """Apply an untrusted diff. Return None unless it fits, and only edits Python files."""
        with self.scratch(tip) as folder:
            inside = [f"--directory={below}"] * (below != os.curdir)
            try:
                self._git(
                    "apply",
                    "--cached",
                    "--whitespace=nowarn",
                    *inside,
                    folder=folder,
                    given=diff.encode(),
                )
            except GitError:
                return None
            changes = self._git("diff", "--cached", "--raw", "-z", "--no-renames", folder=folder)
            return self._commit(folder, message, at) if _EDITS.fullmatch(changes) else None

    def with_only(self, name: str, data: bytes, message: str, at: float) -> str:
        """Make a commit that has no parent and one file, so that it starts no CI."""
        blob = self._git("hash-object", "-w", "--stdin", given=data).strip()
        tree = self._git("mktree", given=f"100644 blob {blob}\t{name}\n".encode()).strip()
        return self._git("commit-tree", "-m", message, tree, at=at).strip()

    def push(self, commit: str, branch: str, lease: str | None, repository: str = "") -> None:
        """Push only if the branch is still at `lease`, or absent. Delete it if `commit` is ""."""
        ref, url = f"refs/heads/{branch}", self._url(repository or self.forge.repository)
        guard = f"--force-with-lease={ref}:{lease or ''}"
        self._git("push", "--no-verify", "--no-follow-tags", guard, url, f"{commit}:{ref}", url=url)
        if repository in ("", self.forge.repository):
            change = [f"refs/remotes/origin/{branch}", commit]
            self._git("update-ref", *(change if commit else ["-d", change[0]]))

    def _fetch(self, *arguments: str) -> None:
        url = self._url(self.forge.repository)
        self._git(
            "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", url, *arguments, url=url
        )

    @contextmanager
    def scratch(self, commit: str) -> Iterator[Path]:
        folder = self.path.with_name("scratch")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(self.path / ".git" / "worktrees", ignore_errors=True)
        self._git("worktree", "add", "--quiet", "--detach", str(folder), commit)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _combine(self, folder: Path, at: float, *arguments: str) -> None:
        try:
            self._git(*arguments, folder=folder, at=at)
        except GitError:
            if paths := git.paths(folder, "diff", "--name-only", "--diff-filter=U"):
                raise MergeConflict(paths) from None
            raise

    def _commit(self, folder: Path, message: str, at: float) -> str | None:
        if not self._git("diff", "--cached", "--name-only", folder=folder):
            return None
        self._git("commit", "--quiet", "--cleanup=whitespace", "-m", message, folder=folder, at=at)
        return self._head(folder)

    def _head(self, folder: Path) -> str:
        return self._git("rev-parse", "HEAD", folder=folder).strip()

    def _git(
        self,
        *arguments: str,
        folder: Path | None = None,
        url: str = "",
        at: float = 0,
        given: bytes = b"",
    ) -> str:
        """Run git. The token is passed in the environment, and sent only to `url`."""
        settings, variables = dict(SETTINGS), git.without_repository(os.environ)
        if url and (token := self.forge.token()):
            basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            settings[f"http.{url}.extraHeader"] = f"Authorization: Basic {basic}"
        variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "LC_ALL": "C"}
        variables |= {"GIT_CONFIG_COUNT": str(len(settings))}
        for n, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
        facts = {"NAME": "whyred", "EMAIL": EMAIL, "DATE": f"@{at:.0f} +0000"}
        for who in ("AUTHOR", "COMMITTER") if at else ():
            variables |= {f"GIT_{who}_{what}": value for what, value in facts.items()}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=folder or self.path,
                env=variables,
                input=given,
                capture_output=True,
                timeout=GIT_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"cannot run git {arguments[0]}: {error}", "check git") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").replace(url or "\0", "").split())
            is_final = any(word in said for word in REFUSALS) if url else bool(at)
            message = f"git {arguments[0]} failed: {said[:500]}"
            raise GitError(message, status=409 if is_final else 500, said=said[:500])
        return os.fsdecode(done.stdout)
