"""Projects in subfolders share their repository's quarantine and history."""

import json
import sys
import tomllib

import pytest

FILE, TEST = "whyred-quarantine.toml", "tests/test_a.py::test_a"


def entry(test):
    return f"[[test]]\nid = '{test}'\nreason = 'r'\n"


def ids(path):
    return [each["id"] for each in tomllib.loads(path.read_text()).get("test", [])]


@pytest.fixture
def whyred(repository):
    """Runs a command in a folder of a repository with two projects, and returns its JSON."""
    (repository.path / "pytest.ini").unlink()
    repository.commit(
        {
            "back end/pytest.ini": "[pytest]",
            "back end/tests/test_a.py": "def test_a(): 1 / 0\ndef test_b(): pass",
            "worker/pytest.ini": "[pytest]",
            "worker/tests/test_w.py": "def test_w(): pass",
        }
    )

    def run(folder, *arguments):
        command = sys.executable, "-m", "whyred", arguments[0], "--json", *arguments[1:]
        done = repository.project.run(*command, cwd=repository.path / folder)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    return run


def test_one_quarantine_and_one_history(repository, whyred):
    whyred(".", "quarantine", "add", f"back end/{TEST}", "--reason", "r")
    whyred("worker/tests", "quarantine", "add", "test_w.py", "--reason", "r")
    assert ids(repository.path / FILE) == [TEST, "tests/test_w.py"]
    repository.commit()
    repository.commit()  # The entries are then the base's too.
    answer = whyred("back end", "run")
    assert (answer["blocks"], answer["counts"]["quarantined"], answer["notes"]) == (False, 1, [])
    for folder in (".", "back end", "worker"):
        assert [each["stale"] for each in whyred(folder, "quarantine")["tests"]] == [False] * 2
        assert [each["status"] for each in whyred(folder, "history", TEST)["runs"]] == ["failed"]
        assert [each["class"] for each in whyred(folder, "triage")["failures"]] == ["quarantined"]
    assert whyred(".", "history", f"back end/{TEST}")["test"] == TEST
    whyred(".", "quarantine", "remove", f"back end/{TEST}")
    assert ids(repository.path / FILE) == ["tests/test_w.py"]


def test_a_subfolders_own_quarantine_counts_and_is_edited_in_place(repository, whyred):
    repository.commit({f"back end/{FILE}": entry(TEST)})
    assert not whyred("back end", "run")["blocks"]
    for test in (TEST, "tests/test_a.py::test_b"):
        whyred("back end", "quarantine", "add", test, "--reason", "again")
    assert ids(repository.path / FILE) == ["tests/test_a.py::test_b"]
    whyred("back end", "quarantine", "remove", TEST)
    assert tomllib.loads((repository.path / "back end" / FILE).read_text()) == {}


def test_a_change_cannot_excuse_itself_at_the_top(repository, whyred):
    whyred("back end", "run", "--", "-k", "test_b")
    repository.git("checkout", "-b", "change")
    repository.commit({FILE: entry(TEST), "whyred.toml": "[triage]\nunstable-jobs = ['*']"})
    whyred("back end", "run")
    assert whyred("back end", "triage")["blocks"]


def test_a_namesake_in_another_project_is_no_retry(repository, whyred):
    repository.commit({"worker/tests/test_a.py": "def test_a(): pass"})
    assert [whyred(folder, "run")["blocks"] for folder in ("back end", "worker")] == [True, False]
    assert [each["test"] for each in whyred(".", "triage")["failures"]] == [TEST]


def test_a_subfolders_own_history_is_merged_once(repository, whyred):
    (repository.path / "back end/.whyred").mkdir()
    whyred("back end", "run", "--db", ".whyred/history.db")
    assert len(whyred("back end", "history", TEST)["runs"]) == 1
    whyred("back end", "run")
    assert len(whyred(".", "history", TEST)["runs"]) == 2
    (repository.path / ".whyred/history.db").unlink()
    assert whyred("back end", "history")["runs"] == 0


def test_the_settings_of_the_whole_repository_come_from_its_top(repository, whyred):
    top = "db = 'shared.db'\npytest-args = ['--no-such-flag']\n[quarantine]\nfile = 'ci/q.toml'"
    repository.commit({"whyred.toml": top, "ci/q.toml": entry(TEST)})
    assert not whyred("back end", "run")["blocks"] and (repository.path / "shared.db").exists()


@pytest.mark.parametrize("folder", [".", "worker", "back end/tests"])
def test_advice_runs_as_printed(repository, whyred, folder):
    whyred("back end", "run")
    project, here = repository.project, repository.path / folder
    told = project.run("whyred", "history", TEST, cwd=here).stdout
    done = project.run("sh", "-c", told.partition("Next")[2].strip() + " --quick", cwd=here)
    assert done.returncode == 0 and "ZeroDivisionError" in done.stdout, done.stderr


def test_the_advice_of_triage_runs_at_the_top(repository, whyred):
    whyred("back end", "run", "--", "-k", "test_b")
    repository.git("checkout", "-b", "change")
    repository.commit()
    whyred("back end", "run")
    (failure,) = whyred(".", "triage")["failures"]
    done = repository.project.run("sh", "-c", failure["next"] + " --quick")
    assert done.returncode == 0 and "ZeroDivisionError" in done.stdout, done.stderr


def test_a_release_replays_in_the_tests_own_project(repository, whyred):
    replay = json.dumps({"format": 1, "order": ["tests/test_a.py::test_b"]})
    listed = f"{entry('tests/test_a.py::test_b')}replay = '{replay}'"
    repository.commit({"whyred.toml": "[quarantine]\nrelease-rate = 0.99", FILE: listed})
    whyred("back end", "run")
    assert whyred(".", "quarantine", "release")["tests"][0]["note"] == "released"


def test_a_rerun_at_the_top_points_to_the_tests_own_project(repository, whyred):
    repository.git("switch", "-c", "change")
    repository.commit({"README.md": "More"})
    whyred("back end", "run")
    [failure] = whyred(".", "triage", "--rerun")["failures"]
    assert "cd 'back end' && whyred triage --rerun" in failure["next"]
    [failure] = whyred("back end/tests", "triage", "--rerun")["failures"]
    assert failure["class"] == "broken-trunk"
