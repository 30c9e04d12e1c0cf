"""Clones of one commit, as CI services make them, are judged by the rules of the base."""

import json
import socket
import sys

import pytest

from whyred.core import git_remote
from whyred.core.errors import UsageError

QUARANTINE = "whyred-quarantine.toml"
BOTH_FAIL = "def test_flaky(): assert False\ndef test_x(): assert False\n"


def entry(test):
    return f'[[test]]\nid = "test_a.py::{test}"\nreason = "flaky"\n'


def shallow_clone(repository, files):
    """Trunk has quarantined test_flaky. The branch breaks test_x, and edits `files`."""
    repository.commit({QUARANTINE: entry("test_flaky")})
    repository.git("switch", "-c", "fix")
    repository.commit(files, test_a=BOTH_FAIL)
    repository.git("switch", "main")
    path = repository.project.top / "a clone"
    repository.git("clone", "--depth=1", "--branch=fix", repository.path.as_uri(), str(path))
    return path


@pytest.fixture
def clone(repository):
    return shallow_clone(repository, {QUARANTINE: entry("test_flaky") + entry("test_x")})


def whyred(repository, clone, *arguments):
    return repository.project.run(sys.executable, "-m", "whyred", *arguments, cwd=clone)


def run(repository, clone):
    return whyred(repository, clone, "run", "--pr", "7")


def assert_only_trunks_entry_counts(done):
    assert done.returncode == 1 and "1 failed, 1 xfailed" in done.stdout


def git_files(clone):
    return {path: path.read_bytes() for path in clone.glob(".git/**/*") if path.is_file()}


@pytest.mark.parametrize("can_filter", ["true", "false"])
def test_a_pull_request_cannot_quarantine_the_test_that_it_breaks(repository, clone, can_filter):
    repository.git("config", "uploadpack.allowFilter", can_filter)
    before = git_files(clone)
    done = run(repository, clone)
    assert_only_trunks_entry_counts(done)
    assert "used trunk's quarantine" in done.stdout and git_files(clone) == before


def test_nor_can_it_name_another_file(repository):
    files = {"whyred.toml": '[quarantine]\nfile = "mine.toml"', "mine.toml": entry("test_x")}
    assert_only_trunks_entry_counts(done := run(repository, shallow_clone(repository, files)))
    assert "used trunk's quarantine" in done.stdout


def test_a_pull_request_that_leaves_the_quarantine_alone_gets_no_note(repository):
    assert_only_trunks_entry_counts(done := run(repository, shallow_clone(repository, {})))
    assert "'s quarantine" not in done.stdout


def test_the_clones_own_settings_reach_the_remote(repository, clone):
    """GitHub's checkout keeps its token in a file that only this clone includes."""
    included = clone.parent / "credentials"
    included.write_text(f'[url "{repository.path.as_uri()}"]\ninsteadOf = gone')
    repository.git("-C", str(clone), "config", f"includeIf.gitdir:{clone}/.git.path", str(included))
    repository.git("-C", str(clone), "remote", "set-url", "origin", "gone")
    assert_only_trunks_entry_counts(run(repository, clone))


def test_a_run_says_when_the_base_is_out_of_reach(repository, clone):
    repository.git("-C", str(clone), "remote", "set-url", "origin", "gone")
    done = run(repository, clone)
    assert "2 xfailed" in done.stdout and "base's quarantine cannot be read" in done.stdout


def test_triage_fetches_the_base_by_its_hash(repository, clone):
    run(repository, clone)
    done = whyred(repository, clone, "triage", "--json", "--base", repository.git("rev-parse", "@"))
    answer = json.loads(done.stdout)
    assert answer["blocks"] and "This change edits the quarantine" in answer["notes"][0]


def test_a_remote_that_never_answers_is_given_up(repository, monkeypatch):
    monkeypatch.setattr(git_remote, "TIME_LIMIT", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        repository.git("remote", "add", "origin", f"git://127.0.0.1:{server.getsockname()[1]}/a")
        with (
            pytest.raises(UsageError, match="did not get an answer"),
            git_remote.fetched(repository.path, "HEAD"),
        ):
            pass
