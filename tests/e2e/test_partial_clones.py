"""Clones that lack older files, which git fetches when a command needs them."""

import json
import sys

import pytest

from whyred.ci.triage.edits import edits_between
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.diagnosis.causes.dependency.history import History
from whyred.trials.model.code import Unavailable
from whyred.trials.packages.project import ProjectFiles

QUARANTINE = "whyred-quarantine.toml"


@pytest.fixture(params=["blob:none", "tree:0"])
def clone(repository, request):
    """Its branch quarantines the test that it breaks, and raises a pin."""
    project = repository.project
    project.environment["WHYRED_DB"] = str(project.top / "shared.db")
    files = {QUARANTINE: "# None yet\n", "requirements.txt": "rates==1\n"}
    repository.commit(files, test_a="def test_x():\n    pass\n")
    repository.report(test_x=None)
    repository.git("switch", "-c", "fix")
    entry = '[[test]]\nid = "test_a.py"\nreason = "flaky"'
    files = {QUARANTINE: entry, "requirements.txt": "rates==2\n"}
    repository.commit(files, test_a="def test_x():\n    assert False\n")
    repository.report(test_x="assert False")
    repository.git("config", "uploadpack.allowFilter", "true")
    path = project.top / "a clone"
    repository.git("switch", "main")  # The clone takes this one for trunk.
    options = f"--filter={request.param}", "--branch=fix"
    repository.git("clone", *options, repository.path.as_uri(), str(path))
    return path


def cut_off(repository, clone):
    repository.git("-C", str(clone), "remote", "set-url", "origin", str(clone.parent / "gone"))


def git_files(clone):
    return {path: path.read_bytes() for path in clone.glob(".git/**/*") if path.is_file()}


def triage(repository, clone):
    base = repository.git("rev-parse", "main")
    command = sys.executable, "-m", "whyred", "triage", "--json", "--base", base
    return json.loads(repository.project.run(*command, cwd=clone).stdout)


def guilty_of_the_pin(clone):
    return History(ProjectFiles(clone), {}).change("rates", "2", "1").commit


def test_older_files_are_read_without_adding_them_to_the_clone(repository, clone):
    before = git_files(clone)
    answer = triage(repository, clone)
    assert answer["blocks"] and "This change edits the quarantine" in answer["notes"][0]
    assert git.changed_lines(clone, "origin/main")[str(clone / "test_a.py")] == [(2, 2)]
    assert guilty_of_the_pin(clone) == repository.git("rev-parse", "fix")
    assert git_files(clone) == before


def test_files_that_cannot_be_fetched_are_not_taken_as_unchanged(repository, clone):
    cut_off(repository, clone)
    assert triage(repository, clone)["blocks"]
    assert edits_between(clone, "origin/main", "HEAD") is None
    with pytest.raises(UsageError, match="cannot read the files of origin/main"):
        git.changed_lines(clone, "origin/main")
    with pytest.raises(Unavailable):
        History(ProjectFiles(clone), {}).at("origin/main")
