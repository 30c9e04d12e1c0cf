"""`whyred triage --rerun`, with real pytest on real git repositories."""

import sys

import pytest

BUG = "KeyError: 'total'"
TESTS = """
import os, shop, state
def test_own(): assert shop.total == 1
def test_old(): shop.missing
def test_prepare(): state.seen.append(shop.total)
def test_brittle(): assert 1 in state.seen, "unprepared"
def test_by_seed(): assert int(os.environ.get("PYTHONHASHSEED", 1)) % 3 != 1, "unlucky"
def test_moved():
    open(os.environ["OUTSIDE"], "a").write("x")
    assert shop.total == 2, "the same words"
    assert shop.total == 1, "the same words"
"""


def test_it_settles_what_it_can_with_an_editable_install(repository):
    project = repository.project
    project.environment |= {
        "PYTHONPATH": str(project.path / "lib"),
        "OUTSIDE": str(outside := project.top / "outside"),
    }
    project.environment.pop("PYTHONHASHSEED", None)
    repository.commit({"lib/shop.py": "total = 1", "test_a.py": TESTS})
    repository.git("switch", "-c", "fix")
    repository.commit({"lib/shop.py": "total = 2", "test_b.py": "def test_added(): 1 / 0"})
    project.pytest("--junitxml=junit.xml")
    repository.whyred("ingest", "junit.xml")
    assert repository.classes() == ["unknown"] * 6
    before = project.files()
    repository.classes("--rerun", "--python", sys.executable)
    assert {f["test"].partition("::")[2]: f["class"] for f in repository.answer["failures"]} == {
        "test_own": "new",
        "test_added": "new",
        "test_old": "broken-trunk",
        "test_by_seed": "flaky",
        "test_moved": "unknown",  # At the base it fails at another statement.
        "test_brittle": "unknown",
    }
    assert project.files() == before and not project.processes()
    assert outside.read_text() == "x"


def test_it_cannot_excuse_a_change_of_dependencies_and_ends_on_time(repository):
    hang = "import subprocess as s\ndef test_y(): s.run(['sleep', '999'], start_new_session=True)"
    repository.commit(test_a=f"def test_x(): raise KeyError('total')\n{hang}")
    repository.git("switch", "-c", "bump")
    repository.commit({"requirements.txt": "shop==2"})
    repository.report("--job", "x", test_x=BUG)
    repository.report("--job", "y", test_y=BUG)
    for job, budget, why in (("x", "5m", "requirements.txt"), ("y", "2s", "budget")):
        assert repository.classes("--rerun", "--job", job, "--budget", budget) == ["unknown"]
        assert why in repository.answer["failures"][0]["evidence"]
    assert not repository.project.processes() and not [*repository.project.temporary.iterdir()]


def verdicts(repository, *arguments):
    repository.classes("--rerun", *arguments)
    return {f["test"].partition("::")[2]: f["class"] for f in repository.answer["failures"]}


def fail_in_ci(repository):
    repository.project.pytest("--junitxml=junit.xml")
    repository.whyred("ingest", "junit.xml")


@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_the_working_tree_may_hold_other_and_broken_code(repository, mode):
    secret = "password=hunter2-Xq81z"
    cases = f"import pytest\n@pytest.mark.parametrize('_', ['{secret}'])\ndef test_masked(_): 1 / 0"
    repository.commit(test_a=cases)
    repository.git("switch", "-c", "fix")
    head = repository.commit(test_a=f"{cases}\ndef test_added(): 1 / 0")
    fail_in_ci(repository)
    repository.git("switch", "--detach", repository.first)
    settings = {"whyred.toml": f"mount = {str('--no-mount' not in mode).lower()}"}
    repository.project.write(settings, conftest="raise SystemExit(")
    before = repository.project.files()
    found = verdicts(repository, "--commit", head)
    assert found == {"test_added": "new", "test_masked[password=***]": "broken-trunk"}
    assert repository.project.files() == before


def test_uncommitted_work_in_a_monorepo_leaves_git_as_it_is(repository):
    project = repository.project
    test = "import shop\ndef test_x(): assert shop.total == 1"
    repository.commit({"api/pytest.ini": "", "api/shop.py": "total = 1", "api/test_a.py": test})
    project.write({"api/shop.py": "total = 2", "api/test_b.py": "def test_untracked(): 1 / 0"})
    stored = {p: p.read_bytes() for p in (project.path / ".git").rglob("*") if p.is_file()}
    project.path = project.path / "api"
    fail_in_ci(repository)
    assert verdicts(repository) == {"test_x": "new", "test_untracked": "new"}
    git = repository.path / ".git"
    assert {p: p.read_bytes() for p in git.rglob("*") if p.is_file()} == stored


def test_each_side_is_built_and_uses_nothing_that_the_change_made(repository):
    project, test = repository.project, "import made\ndef test_x(): assert made.total == 1"
    ignored = (project.path / ".gitignore").read_text() + "made.py\n"
    repository.commit({".gitignore": ignored, "made.txt": "total = 1", "test_a.py": test})
    repository.git("switch", "-c", "fix")
    repository.commit({"made.txt": "total = 2", "made.py": "total = 2"})
    fail_in_ci(repository)
    assert verdicts(repository) == {"test_x": "unknown"}
    project.write({"whyred.toml": 'build = "cp made.txt made.py"'})
    assert verdicts(repository) == {"test_x": "new"}


def test_an_installed_copy_of_the_change_is_not_imported(repository):
    project, test = repository.project, "import shop\ndef test_x(): assert shop.total == 1"
    repository.commit({"src/shop/__init__.py": "total = 1", "test_a.py": test})
    repository.git("switch", "-c", "fix")
    repository.commit({"src/shop/__init__.py": "total = 2"})
    (installed := project.top / "site-packages/shop").mkdir(parents=True)
    (installed / "__init__.py").write_text("total = 2")
    project.environment["PYTHONPATH"] = str(installed.parent)
    fail_in_ci(repository)
    assert verdicts(repository) == {"test_x": "new"}


def test_a_base_that_cannot_collect_the_test_does_not_lack_it(repository):
    repository.commit(test_a="import missing\ndef test_x(): pass")
    repository.git("switch", "-c", "fix")
    repository.commit(test_a="def test_x(): raise KeyError('total')")
    repository.report(test_x=BUG)
    assert verdicts(repository) == {"test_x": "unknown"}
    assert "does not run it at the base" in repository.answer["failures"][0]["evidence"]


def test_a_report_cannot_make_it_import_a_file_outside_the_project(repository):
    (repository.project.top / "test_far.py").write_text("def test_x(): raise KeyError('total')")
    repository.git("switch", "-c", "fix")
    repository.commit()
    log = f"=== short test summary info ===\nFAILED ../test_far.py::test_x - {BUG}\n"
    repository.project.write({"ci.log": f"{log}=== 1 failed in 0.01s ===\n"})
    repository.whyred("ingest", "ci.log")
    assert verdicts(repository) == {"test_x": "unknown"}
    assert "outside the project" in repository.answer["failures"][0]["evidence"]
