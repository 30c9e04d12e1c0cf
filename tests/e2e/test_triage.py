"""`whyred triage` and `whyred history`, on real git repositories."""

import shlex
import sys

import pytest
from projects import VICTIM
from repositories import FLAKE

BUG = "KeyError: 'total'"


def test_a_pull_request_with_each_kind_of_failure(repository, db):
    repository.flake()
    repository.flake()
    base = repository.commit()
    repository.report(test_x=None, test_old=BUG, test_own=None)
    repository.git("switch", "-c", "fix")
    repository.commit()
    repository.report(test_x=FLAKE, test_old=BUG, test_own=None)
    assert repository.classes() == ["broken-trunk", "flaky"]
    repository.commit()
    repository.report(test_x=FLAKE, test_old=BUG, test_own=BUG)
    assert repository.classes() == ["new", "broken-trunk", "flaky"]
    assert repository.answer["base"] == base
    text = repository.whyred("triage", "--markdown", "summary.md").stdout
    assert text.startswith("1 new failure, 2 unrelated failures.")
    assert "whyred diagnose test_a.py::test_own --from junit.xml" in text
    assert f"same way at the base, {base[:8]}" in (repository.path / "summary.md").read_text()


def test_from_a_real_run_to_its_diagnosis(repository):
    project = repository.project.plant(culprit="pass")
    for files in ({}, {"test_b.py": "import state\ndef test_culprit(): state.seen.append(1)"}):
        repository.commit(files)
        project.pytest("--junitxml=junit.xml")
        repository.whyred("ingest", "junit.xml")
    assert repository.classes() == ["new"]
    command = shlex.split(repository.answer["failures"][0]["next"])
    assert repository.whyred(*command[1:], "--quick").returncode == 0
    assert repository.json("history", VICTIM)["diagnoses"][0]["culprits"] == [
        "test_b.py::test_culprit"
    ]
    assert "Cause    polluted" in repository.whyred("history", "test_victim").stdout


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_the_changes_own_landing_is_no_evidence(repository, how):
    repository.report(test_x=None)
    base = repository.commit()
    repository.git("switch", "-c", "fix")
    head = repository.commit(shop="total = None")
    repository.report(test_x=BUG)
    repository.git("switch", "main")
    repository.commit()
    repository.git("merge", how, "fix")
    repository.commit()
    repository.report(test_x=BUG)
    assert repository.classes("--commit", head) == ["unknown"]
    assert repository.answer["base"] == base


def test_a_later_trunk_commit_is_evidence(repository):
    repository.git("switch", "-c", "fix")
    head = repository.commit(shop="total = None")
    repository.report(test_x=BUG)
    repository.git("switch", "main")
    repository.commit(shop="other = 1")
    repository.report(test_x=BUG)
    assert repository.classes("--commit", head) == ["broken-trunk"]
    assert repository.classes("--commit", "fix", "--base", "main") == ["broken-trunk"]


def test_a_reverted_change_that_comes_back(repository):
    landing = repository.commit(shop="racy = True")
    repository.flake()
    repository.flake()
    repository.git("revert", "--no-edit", landing)
    repository.report(test_x=None)
    repository.git("switch", "-c", "again")
    repository.commit(shop="racy = True")
    repository.report(test_x=FLAKE)
    assert repository.classes() == ["new"]
    assert "reverted" in repository.answer["failures"][0]["evidence"]


def test_a_shallow_clone_of_githubs_trial_merge(repository):
    project = repository.project
    project.environment["WHYRED_DB"] = str(project.top / "shared.db")
    repository.git("switch", "-c", "fix")
    repository.commit()
    repository.git("switch", "main")
    repository.flake()
    base = repository.flake()
    repository.git("switch", "-c", "trial")
    repository.git("merge", "--no-ff", "fix")
    merge = repository.git("rev-parse", "HEAD")
    repository.git("clone", "--depth=1", repository.path.as_uri(), "../shallow")
    repository.path = project.path = project.top / "shallow"
    repository.git("switch", "--detach")
    project.environment |= {"GITHUB_ACTIONS": "true", "GITHUB_SHA": merge}
    project.environment |= {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_BASE_REF": "main"}
    repository.report(test_x=FLAKE)
    assert repository.classes() == ["flaky"] and repository.answer["base"] == base
    project.environment["GITHUB_REF"] = "refs/heads/fix"  # The base was stored with the results.
    assert repository.classes() == ["flaky"] and repository.answer["base"] == base


def test_uncommitted_edits_are_a_change_on_top_of_head(repository):
    repository.report(test_x=None)
    repository.project.write(state="edited = True")
    repository.report(test_x=BUG)
    assert repository.classes() == ["new"] and repository.answer["base"] == repository.first
    assert repository.classes("--commit", "HEAD") == []


def test_a_job_that_trunk_always_has_must_report(repository, db):
    for _ in range(3):
        repository.commit(shop=f"total = {_}")
        for job in ("api", "web"):
            repository.report("--job", job, test_x=None)
    repository.git("switch", "-c", "fix")
    repository.commit(shop="total = 9")
    repository.report("--job", "api", test_x=None)
    assert repository.classes() == ["unknown"] and repository.answer["failures"][0]["job"] == "web"
    assert repository.classes("--job", "api") == []
    repository.report("--job", "web", test_x=None)
    assert repository.classes() == []


def test_tests_that_vanish_block_unless_the_change_removes_them(repository, db):
    repository.commit(test_a="def test_x(): pass\ndef test_y(): pass\ndef test_z(): pass\n")
    repository.report(test_x=None, test_y=None, test_z=None)
    repository.git("switch", "-c", "fix")
    repository.commit(test_a="def test_x(): pass\ndef test_renamed(): pass\ndef test_z(): pass\n")
    repository.report(test_x=None, test_renamed=None)
    assert repository.classes() == ["unknown"]
    assert repository.answer["failures"][0]["evidence"].endswith(": test_a.py::test_z")
    repository.report("--attempt", "2", test_x=None, test_renamed=None, test_z=None)
    assert repository.classes() == []


@pytest.mark.parametrize(
    "edit",
    [
        {"whyred-quarantine.toml": '[[test]]\nid = "test_a.py"\nreason = "flaky"'},
        {"whyred.toml": '[triage]\nunstable-jobs = ["*"]'},
        {"pyproject.toml": '[tool.whyred.triage]\nunstable-jobs = ["*"]'},
    ],
    ids=["quarantine", "settings", "pyproject"],
)
def test_a_change_is_judged_by_the_rules_of_its_base(repository, edit):
    project = repository.project
    project.environment["WHYRED_DB"] = str(project.top / "shared.db")
    repository.report(test_x=None)
    repository.git("switch", "-c", "fix")
    repository.commit(edit)
    repository.report(test_x=BUG)
    assert repository.classes() == ["new"] and "This change edits" in repository.answer["notes"][0]

    repository.git("clone", "--depth=1", repository.path.as_uri(), "../shallow")
    repository.git("-C", "../shallow", "remote", "remove", "origin")  # The base is out of reach.
    shallow = ["triage", "--base", repository.first]
    assert (
        project.run(
            sys.executable, "-m", "whyred", *shallow, cwd=project.top / "shallow"
        ).returncode
        == 1
    )

    repository.git("switch", "-C", "main")
    repository.git("switch", "-c", "later")
    repository.commit()
    repository.report(test_x=BUG)
    assert repository.classes() in (["quarantined"], ["unstable"])


def test_run_ignores_the_quarantine_entry_that_a_pull_request_adds(repository):
    repository.git("switch", "-c", "fix")
    entry = '[[test]]\nid = "test_a.py"\nreason = "flaky"'
    repository.commit({"whyred-quarantine.toml": entry}, test_a="def test_x(): assert False")
    done = repository.project.whyred("run", "--pr", "7")
    assert done.returncode == 1 and "edits the quarantine" in done.stdout
    repository.git("switch", "-C", "main")
    assert repository.project.whyred("run").returncode == 0


def test_a_new_error_in_a_quarantined_test_is_said_to_be_new(repository):
    repository.commit({"whyred-quarantine.toml": '[[test]]\nid = "test_a.py"\nreason = "flaky"'})
    repository.report(test_x=FLAKE)
    repository.git("switch", "-c", "fix")
    for error, headline in ((FLAKE, "1 unrelated"), (BUG, "1 new but quarantined")):
        repository.commit()
        repository.report(test_x=error)
        assert repository.whyred("triage").stdout.startswith(f"Nothing blocks: {headline} failure.")


def test_a_flake_that_a_diagnosis_finds_broken_is_not_excused(repository):
    repository.flake()
    repository.flake()
    repository.git("switch", "-c", "fix")
    repository.commit(test_a="def test_x(): raise TimeoutError('no reply')")
    repository.report(test_x=FLAKE)
    assert repository.classes() == ["flaky"]
    assert repository.project.diagnose(test="test_a.py::test_x")["cause"] == "broken"
    assert repository.classes() == ["new"]


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_flake_is_learned_without_retries_but_a_fixed_breakage_is_not(repository, is_fixed):
    for error in (None, FLAKE) * 3 + (None,):
        repository.commit({"shop.py": f"sound = {not error}"} if is_fixed else ())
        repository.report(test_x=error)
    assert len(repository.json("history")["tests"]) == (not is_fixed)
    repository.git("switch", "-c", "docs")
    repository.commit()
    repository.report(test_x=FLAKE)
    assert repository.classes() == ["new" if is_fixed else "flaky"]


def test_a_test_that_failed_from_its_start_began_after_the_last_run_without_it(repository):
    repository.report(test_x=None)
    bad = [repository.commit() for _ in range(2)][-1]
    repository.report(test_x=None, test_added=BUG)
    began = repository.json("history", "test_added")["began"]
    assert (began["good"], began["bad"]) == (repository.first, bad)


def test_history_ranks_by_rate_and_by_cost_and_tells_where_it_began(repository, db):
    good = repository.first
    repository.report(test_often=None, test_broken=None)
    commits = []
    for _ in range(3):
        commits.append(repository.commit())
        repository.report(test_often=FLAKE, test_broken=BUG)
        repository.report("--attempt", "2", test_often=None, test_broken=BUG)
    slow = {f"test_{n}": None for n in range(9)}
    repository.report("--job", "slow", test_dear=FLAKE, **slow)
    repository.report("--job", "slow", "--attempt", "2", test_dear=None, **slow)

    often, dear = repository.json("history")["tests"]
    assert (often["test"], often["failed"], often["runs"]) == ("test_a.py::test_often", 3, 7)
    assert (round(often["low"], 2), round(often["high"], 2)) == (0.16, 0.75)
    assert (often["seconds_lost"], dear["seconds_lost"]) == (4.5, 15)
    assert repository.json("history", "--by", "cost")["tests"] == [dear, often]
    assert "3 of 7" in repository.whyred("history").stdout

    began = repository.json("history", "test_broken")["began"]
    assert began == {"state": "broken", "good": good, "bad": commits[0], "mended": None}
    began = repository.json("history", "test_often")["began"]
    assert (began["state"], began["good"], began["bad"]) == ("flaky", None, commits[0])
    errors = repository.json("history", "--error", "no reply")["errors"]
    assert [(each["test"], each["count"]) for each in errors] == [
        (often["test"], 3),
        (dear["test"], 1),
    ]
    assert "several tests" in repository.whyred("history", "test_").stderr


def test_two_local_runs_with_other_arguments_are_two_legs(repository):
    repository.commit(
        conftest="def pytest_addoption(parser): parser.addoption('--backend')",
        test_a="def test_query(request): assert request.config.option.backend != 'postgres'",
    )
    for backend, status in (("postgres", 1), ("sqlite", 0)):
        assert repository.project.whyred("run", "--", f"--backend={backend}").returncode == status
    assert repository.classes() == ["unknown"]
    assert repository.json("history")["tests"] == []


def test_two_legs_under_one_name_are_no_retry(repository):
    for _ in range(3):
        repository.commit()
        repository.report(test_x=FLAKE)
        repository.report(test_x=None)
    assert repository.classes() == ["broken-trunk"]
    assert not repository.json("history")["tests"]
