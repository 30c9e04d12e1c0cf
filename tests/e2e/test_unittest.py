"""Projects that run `python -m unittest`, in an environment that has no pytest."""

import json
import subprocess
import textwrap

import pytest
from projects import PYTHONS

CULPRIT, VICTIM = "tests.test_b.Tests.test_it", "tests.test_z.Tests.test_it"


@pytest.fixture(scope="module")
def bare_pythons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    for name, python in PYTHONS.items():
        subprocess.run([python, "-m", "venv", "--without-pip", folder / name], check=True)
    return {name: str(folder / name / "bin/python") for name in PYTHONS}


@pytest.fixture(autouse=True)
def without_pytest(project, bare_pythons):
    project.python = bare_pythons["ours"]
    (project.path / "pytest.ini").unlink()
    project.write({"tests/__init__.py": ""})


def module(body="pass", more="", top=""):
    body, more = (
        textwrap.indent(textwrap.dedent(t).strip(), " " * n) for t, n in ((body, 8), (more, 4))
    )
    head = f"import os, unittest\nimport state\n{top}\n"
    return f"{head}class Tests(unittest.TestCase):\n    def test_it(self):\n{body}\n{more}\n"


def plant(project, culprit=None, victim=None):
    culprit = culprit or module("state.seen.append(1)")
    victim = victim or module("self.assertEqual(state.seen, [])")
    files = {"a": module(), "b": culprit, "c": module(), "z": victim}
    project.write({f"tests/test_{name}.py": text for name, text in files.items()})


def save_log(project, *arguments):
    done = project.run(project.python, "-m", "unittest", *arguments)
    assert done.returncode == 1, done.stderr
    (project.top / "ci.log").write_text(done.stderr)
    return "--from", str(project.top / "ci.log")


def assert_replays(project, answer):
    done = project.run("sh", "-c", answer["replay"])
    assert done.returncode == 1 and answer["test"].rpartition(".")[0] in done.stdout + done.stderr


@pytest.mark.parametrize("python", PYTHONS)
def test_a_verbose_log_leads_to_the_state_and_a_patch(project, bare_pythons, python):
    project.python = bare_pythons[python]
    plant(project)
    answer = project.diagnose(*save_log(project, "-v"), "--fix", test=None)
    assert (answer["test"], answer["culprits"]) == (VICTIM, [CULPRIT])
    assert [(s["name"], s["call_path"]) for s in answer["state"]] == [
        ("state.seen", ["tests/test_b.py:6"])
    ]
    assert answer["fix"]["verified"] and "self.addCleanup" in answer["fix"]["diff"]
    assert answer["replay"].endswith(f"-m unittest {CULPRIT} {VICTIM}")
    del answer["portable_replay"]["document"]  # Only whyred reads that.
    assert "::" not in json.dumps(answer)
    assert_replays(project, answer)


def test_a_quiet_log_with_a_subtest_in_a_folder_that_is_no_package(project):
    victim = """
        for n in range(3):
            with self.subTest(n=n):
                self.assertNotIn(n, state.seen)
    """
    plant(project, victim=module(victim))
    (project.path / "tests/__init__.py").unlink()
    answer = project.diagnose(*save_log(project, "discover", "-s", "tests"), "--quick", test=None)
    assert answer["culprits"] == ["test_b.Tests.test_it"]
    failure = answer["failure"]
    assert (failure["exception"], failure["raised_at"]) == ("AssertionError", "tests/test_z.py:8")
    assert_replays(project, answer)


def test_the_fixtures_of_classes_and_modules_run_as_under_unittest(project):
    fixtures = """
        @classmethod
        def setUpClass(cls):
            assert state.seen == ["module"], state.seen
            cls.addClassCleanup(state.seen.append, "class")
    """
    top = "def setUpModule(): state.seen.append('module')\ndef tearDownModule(): {}"
    tidy = module(more=fixtures, top=top.format("state.seen.clear()"))
    plant(project, module(more=fixtures, top=top.format("state.seen.pop(0)")), tidy)
    project.write({"tests/test_a.py": tidy})
    answer = project.diagnose(*save_log(project, "-v"), test=None)
    assert (answer["test"], answer["culprits"]) == (VICTIM, [CULPRIT])
    assert answer["failure"]["phase"] == "setup" and answer["state"][0]["after"] == "['class']"


@pytest.mark.parametrize(
    ("cause", "victim", "other"),
    [
        ("second-run", "assert not state.seen\nstate.seen.append(1)", ""),
        ("import-time", "assert not state.seen", "state.seen.append(1)"),
        ("clock", "import time\nassert time.localtime().tm_hour != 3", ""),
        ("environment", "assert 'MODE' not in os.environ", ""),
    ],
)
def test_other_causes_with_their_replays(project, cause, victim, other):
    plant(project, module(top=other), module(victim))
    project.environment |= {"TZ": "UTC", "MODE": "live"}
    answer = project.diagnose(test=VICTIM)
    assert (answer["cause"], answer["confirmed"]) == (cause, True)
    if cause == "import-time":
        assert answer["state"][0]["call_path"] == ["tests/test_b.py:3"]
    assert_replays(project, answer)


def test_a_module_that_a_commit_keeps_from_loading(project, repository):
    plant(project, module(), module(top="from state import seen"))
    project.run("git", "add", "-A")
    project.run("git", "-c", "user.name=A", "-c", "user.email=a@example.invalid", "commit", "-m.")
    project.write(state="saw = []\n")
    answer = project.diagnose(*save_log(project), test=None)
    assert (answer["test"], answer["cause"]) == ("tests/test_z.py", "change")
    assert answer["change"]["lines"] == ["state.py:1"]


def test_a_hunt_and_a_log_with_several_failures(project):
    plant(project)
    project.write({"tests/test_y.py": module("self.assertFalse(state.seen)")})
    done = project.whyred("diagnose", "--json", "--quick", *save_log(project, "-v"))
    (found,) = json.loads(done.stdout)["diagnoses"]
    assert (found["culprits"], found["also"]) == ([CULPRIT], [VICTIM])
    (project.path / "tests/test_y.py").unlink()
    project.write({"tests/test_c.py": module("state.seen.clear()")})
    (found,) = json.loads(project.whyred("hunt", "--json").stdout)["findings"]
    assert (found["test"], found["culprits"]) == (VICTIM, [CULPRIT])


def test_a_misspelled_name_gets_dotted_suggestions(project):
    plant(project)
    done = project.whyred("diagnose", "tests.test_z.Tests.test_its")
    assert done.returncode == 2 and f"  {VICTIM}" in done.stderr and "unittest" in done.stderr


def test_under_pytest_a_dotted_name_works_and_a_subtest_keeps_its_exception(project):
    project.python = PYTHONS["ours"]
    plant(project, victim=module("with self.subTest(n=1):\n    [0][len(state.seen)]"))
    project.write({"pytest.ini": "[pytest]\n"})
    answer = project.diagnose("--quick", test=VICTIM)
    assert answer["culprits"] == ["tests/test_b.py::Tests::test_it"]
    failure = answer["failure"]
    assert (failure["exception"], failure["raised_at"]) == ("IndexError", "tests/test_z.py:7")


def test_every_class_fails_if_its_modules_set_up_does(project):
    top = """
def setUpModule():
    assert not state.seen
class First(unittest.TestCase):
    def test_it(self): pass
"""
    plant(project, victim=module(top=top))
    answer = project.diagnose("--quick", test=VICTIM)
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])


def test_a_project_without_pytest_is_not_told_to_run_it(project):
    error = json.loads(project.whyred("diagnose", "--json").stdout)
    assert error["hint"].startswith("name the test")
