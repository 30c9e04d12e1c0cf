"""From a red terminal to an answer: no arguments, early answers, and errors for programs."""

import json
import os

import pytest
from projects import CULPRIT, VICTIM


def run_pytest(project, *arguments, cwd=None):
    return project.run(project.python, "-m", "pytest", *arguments, cwd=cwd)


def test_the_failures_are_those_of_the_newer_run(project):
    project.plant().write(test_old="def test_it(): assert 0", test_gone="def test_it(): assert 0")
    assert run_pytest(project).returncode == 1
    (project.path / "test_gone.py").unlink()
    project.write(test_old="def test_renamed(): pass")
    answer = project.whyred("diagnose", "--quick", "--json")
    [found] = json.loads(answer.stdout)["diagnoses"]
    assert (answer.returncode, found["test"], found["culprits"]) == (0, VICTIM, [CULPRIT])
    project.whyred("run", "--", "test_a.py")
    refused = json.loads(project.whyred("diagnose", "--json").stdout)
    assert "the last `whyred run` has no test" in refused["error"] and refused["hint"]
    run_pytest(project, "--cache-clear", "test_b.py", "test_z.py")
    assert project.diagnose("--quick", test=None)["culprits"] == [CULPRIT]


def test_a_failure_that_is_not_selected_here_is_not_taken_for_a_removed_one(project):
    project.plant().write(test_slow="def test_it(): assert 0")
    run_pytest(project)
    done = project.whyred("diagnose", "--quick", "--json", "--", "--ignore=test_slow.py")
    [left] = json.loads(done.stdout)["undiagnosed"]
    assert (done.returncode, left["test"]) == (1, "test_slow.py::test_it")


def test_a_cache_in_another_folder_and_a_file_that_cannot_be_collected(project):
    project.write({"pytest.ini": "[pytest]\ncache_dir = .cache/pytest", "t/test_x.py": "1 / 0"})
    run_pytest(project, cwd=project.path / "t")
    answer = project.diagnose("--quick", test=None, cwd=project.path / "t")
    assert (answer["test"], answer["cause"]) == ("t/test_x.py", "broken")


@pytest.mark.parametrize("source", ["cache", "log", "name"])
def test_a_subfolders_own_settings_hold_as_they_did_for_pytest(project, source):
    (project.path / "pytest.ini").unlink()
    run_pytest(project.write(test_old="def test_it(): assert 0"))
    tests = "import warnings\ndef test_x(): warnings.warn('old')"
    project.write({"api/pytest.ini": "[pytest]\nfilterwarnings = error", "api/test_x.py": tests})
    (project.path / "test_old.py").unlink()
    (log := project.top / "ci.log").write_text(run_pytest(project, "-v", "api").stdout)
    given = {"cache": [], "log": ["--from", str(log)], "name": ["api/test_x.py::test_x"]}[source]
    answer = project.diagnose("--quick", "--budget", "20s", *given, test=None)
    assert (answer["test"], answer["failure"]["exception"]) == ("test_x.py::test_x", "UserWarning")


def test_an_import_that_only_python_m_pytest_can_make(project):
    project.write({"tests/test_a.py": "import state\ndef test_a(): pass"})
    assert project.run("pytest").returncode == 2
    answer = project.diagnose("--quick", test=None)
    [factor] = answer["factors"]
    assert (factor["fails"], factor["passes"]) == ("pytest", "python -m pytest")
    assert "pythonpath = ." in answer["next"]


def test_the_cause_and_the_state_are_printed_before_the_patch_is_sought(project):
    process = project.plant().start(
        "sh", "-c", '"$@" 2>&1', "-", *project.command("diagnose", VICTIM, "--fix")
    )
    lines = process.communicate()[0].splitlines()
    marks = "  Culprit", "s] state: ", "  State", "s] fix: ", "  Proof", "+++ b/test_b.py"
    places = [next(n for n, line in enumerate(lines) if mark in line) for mark in marks]
    assert places == sorted(places) and sum("  Culprit" in line for line in lines) == 1


def test_a_touched_file_does_not_make_us_rewrite_gits_index(repository):
    project, index = repository.project.plant(), repository.path / ".git" / "index"
    repository.commit()
    os.utime(project.path / "test_b.py", (0, 0))
    before = index.read_bytes()
    assert project.diagnose("--quick")["culprits"] == [CULPRIT]
    assert project.whyred("run", "--", "test_a.py").returncode == 0
    assert json.loads(project.whyred("hunt", "--changed", "main", "--json").stdout)["trials"] == 0
    assert index.read_bytes() == before


def test_a_wrong_flag_is_an_error_in_json(project):
    done = project.whyred("diagnose", "--json", "--no-such-flag")
    assert done.returncode == 2 and "--no-such-flag" in json.loads(done.stdout)["error"]
    assert not project.whyred("diagnose", "--no-such-flag", "--", "--json").stdout
