"""From a red test to a merged cure, with real pytest. The bot is killed after each action."""

import json
import re
import sys

import pytest

pytestmark = pytest.mark.timeout(900)
PRICES = "def shipping(amount):\n    return 0 if amount >= 50 else 5\n"
FREE = "import prices\n\ndef test_free():\n    assert prices.shipping(50) == 0\n"
LEAKS = """
import os

def test_euro():
    os.environ["CURRENCY"] = "EUR"
"""
REPORT = "import os\n\ndef test_report():\n    assert os.environ.get('CURRENCY') is None\n"


class Runner:
    """A CI machine, with a clone of its own and no token."""

    def __init__(self, stage):
        self.stage, self.folder = stage, stage.project.top / "runner"
        stage.git("clone", stage.git("remote", "get-url", "origin"), str(self.folder))

    def run(self, *command):
        unset = "env", "-u", "GITHUB_TOKEN", "-u", "GITEA_TOKEN"
        return self.stage.project.run(*unset, *command, cwd=self.folder)

    def check_out(self, commit):
        assert self.run("git", "fetch", "--force", "origin").returncode == 0
        assert self.run("git", "switch", "--detach", commit).returncode == 0

    def investigate(self, *reports):
        done = self.run(sys.executable, "-m", "whyred", "investigate", "--json", *reports)
        assert done.returncode == 0 and json.loads(done.stdout)["diagnoses"], done
        return done.stdout

    def test(self, branch="main", number=None, *order, investigates=True):
        self.check_out(commit := self.stage.tip(branch))
        failed = self.run(sys.executable, "-m", "pytest", "--junitxml=junit.xml", *order).returncode
        files = {"junit.xml": (self.folder / "junit.xml").read_text()}
        if failed and investigates:
            files["investigation.json"] = self.investigate("junit.xml")
        self.stage.finish_job(commit, branch, number, files, has_failed=bool(failed))
        return not failed

    def on_schedule(self):
        self.check_out(commit := self.stage.tip())
        self.stage.hand_over(commit, self.investigate())


def push(stage, files=()):
    stage.git("switch", "--detach", stage.tip())
    stage.repository.commit(files)
    stage.git("push", "origin", "HEAD:main")
    stage.settle("main")


def titled(stage, start):
    return [each for each in stage.listed("/issues?state=all") if each["title"].startswith(start)]


def test_from_a_regression_among_five_commits_to_its_revert(stage):
    settings = 'bot.reverts = "merge"'
    push(stage, {"whyred.toml": settings, "prices.py": PRICES, "test_free.py": FREE})
    assert (ci := Runner(stage)).test()
    for _ in range(2):
        push(stage)
    guilty = stage.propose({"prices.py": PRICES.replace(">=", ">"), "notes.txt": "Tidy"})
    assert not ci.test(stage.branches[guilty], guilty)
    stage.turn(guilty)
    assert "This line of it: ` prices.py:2 `" in stage.notice(guilty)
    stage.press_merge(guilty)
    landed = stage.tip()
    for n in range(2):
        push(stage, {f"later{n}.py": ""})
    assert not ci.test()

    stage.sweep_through_kills()
    (revert,), (told,) = titled(stage, "Revert"), stage.comments(guilty, "broke")
    assert told.startswith(f"@author **Commit {landed[:8]}, from #{guilty}, broke trunk.**")
    for words in (
        f"#{revert['number']}",
        "test_free.py::test_free",
        "prices.py:2",
        "+    return 0",
    ):
        assert words in told
    assert not stage.is_merged(revert["number"])

    assert ci.test(f"whyred/revert-of-{landed[:12]}", revert["number"])
    stage.sweep_through_kills()
    stage.until(lambda: stage.is_merged(revert["number"]))
    changed = stage.git("diff", "--name-only", f"{landed}^", stage.tip())
    assert changed.split() == ["later0.py", "later1.py"] and ci.test()
    stage.turn()
    assert len(titled(stage, "Revert")) == len(stage.comments(guilty, "broke")) == 1


def test_from_a_flaky_test_to_a_merged_fix_and_a_closed_issue(stage):
    owners = {"github": "* @author\n/test_r* @reviewer", "gitea": r"test_r.*\\.py @reviewer"}
    files = {"test_euro.py": LEAKS, "test_report.py": REPORT, "CODEOWNERS": owners[stage.KIND]}
    ci = Runner(stage)
    for each in (files, ()):
        push(stage, each)
        assert not ci.test(investigates=False)
        assert ci.test("main", None, "test_report.py", "test_euro.py")
    stage.sweep_through_kills()
    ((issue,), (quarantine,)) = titled(stage, "Flaky"), titled(stage, "Update the quarantine")
    assert "Owner: @reviewer" in issue["body"] and "'EUR' is None" in issue["body"]
    stage.press_merge(quarantine["number"])
    listed = stage.git("show", f"{stage.tip()}:whyred-quarantine.toml")
    assert 'owner = "@reviewer"' in listed

    ci.on_schedule()
    stage.sweep_through_kills()
    ((issue,), (fix,)) = titled(stage, "Flaky"), titled(stage, "Fix the flaky test")
    assert "Culprit: ` test_euro.py::test_euro `" in issue["body"]
    assert f"#{fix['number']}" in issue["body"] and "This patch is verified" in fix["body"]
    replay = re.search(r"Replay: ` (.*) `", issue["body"])[1]
    assert "FAILED test_report.py::test_report" in ci.run("sh", "-c", replay).stdout
    assert not stage.is_merged(fix["number"])

    stage.press_merge(fix["number"])
    stage.sweep_through_kills()
    assert titled(stage, "Flaky")[0]["state"] == "open"
    ci.on_schedule()
    stage.sweep_through_kills()
    (issue,) = titled(stage, "Flaky")
    assert issue["state"] == "closed" and f"#{fix['number']} has fixed it" in issue["body"]
    released = stage.git("show", f"{stage.tip('whyred/quarantine')}:whyred-quarantine.toml")
    assert "probation-until" in released and len(titled(stage, "Fix the flaky test")) == 1
    assert ci.test()
