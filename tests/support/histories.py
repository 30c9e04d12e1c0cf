"""Build a repository and its history quickly, without a process for each commit or report."""

import subprocess
import time

import pytest

from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.writing import add_diagnosis, add_file
from whyred.forge import ledger
from whyred.forge.model import Pull
from whyred.reports.contents import Contents, Counts, Ending, Entry, Run, Status, Summary, packed

HOUR = 3600


def name(test):
    return f"test_a.py::test_{test}"


class History:
    """Its clock starts 20 days ago, and each commit moves it on by `step`."""

    def __init__(self, project, store):
        self.project, self.path, self.store = project, project.path, store
        self.now, self.step, self.branches = time.time() - 20 * 24 * HOUR, HOUR, {}
        self.git("init", "--quiet", "-b", "main")

    def git(self, *arguments, given=None):
        return subprocess.check_output(["git", *arguments], cwd=self.path, input=given, text=True)

    def commits(self, count, branch="main", parent=None, subject="A change", files=()):
        """Return them, oldest first. A new branch starts from `parent`, or else from trunk."""
        parent, text = parent or self.branches.get(branch) or self.branches.get("main"), ""
        for n in range(count):
            self.now += self.step
            text += f"commit refs/heads/{branch}\n"
            text += f"committer CI <ci@example.invalid> {self.now:.0f} +0000\n"
            text += f"data <<END\n{subject}\nEND\n" + (
                f"from {parent}\n" if parent and not n else ""
            )
            for path, data in dict(files).items():
                text += f"M 644 inline {path}\ndata <<END\n{data}\nEND\n"
        self.git("fast-import", "--quiet", "--force", given=text)
        made = self.git("rev-list", f"-{count}", branch).split()[::-1]
        self.branches[branch] = made[-1]
        return made

    def commit(self, *arguments, **options):
        return self.commits(1, *arguments, **options)[0]

    def ran(self, commit, job="unit", attempt=1, *, pr=None, at=None, ending=None, **tests):
        """Each test's value is its signature, None or the seconds for a pass, or a whole entry."""
        entries = [self._entry(name(test), value) for test, value in tests.items()]
        failed = sum(entry.status == Status.FAILED for entry in entries)
        summary = Summary("junit.xml", "junit", Counts(len(entries) - failed, failed), 60)
        if ending:
            summary = Summary("job.log", "log", ending=Ending(ending, f"It ended: {ending}", 1))
        self.now += 1
        run = Run(commit, job, attempt, "", f"pull-{pr}" if pr else "main", pr, at or self.now)
        add_file(self.store, run, Contents(summary, packed(entries)))
        return commit

    @staticmethod
    def _entry(test, value):
        if isinstance(value, Entry):
            return value
        if value is None or isinstance(value, int | float):
            return Entry(test, Status.PASSED, value or 1, 1, True)
        return Entry(test, Status.FAILED, 1, 1, True, (value,))

    def diagnosed(self, test, commit, cause="polluted", **more):
        self.now += 1
        document = {"test": name(test), "cause": cause, "confirmed": True, **more}
        add_diagnosis(self.store, StoredDiagnosis(name(test), commit, self.now, document))

    def pull(self, number, title, head, branch="", state="open", landed=""):
        """Store a pull request as the bot does."""
        about = number, title, "", "ann", head, branch or f"pull-{number}", ""
        pull = Pull(*about, False, True, "main", state, False, landed, self.now, "")
        ledger.PULLS.put(self.store, number, pull, self.now, head, is_open=state == "open")


@pytest.fixture
def history(project, db):
    with Store(db, project.path) as store:
        yield History(project, store)
