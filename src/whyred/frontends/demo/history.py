"""Write the sample project's repository and history."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from random import Random

from msgspec.structs import replace

from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.writing import add_diagnosis, add_file
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge import ledger
from whyred.forge.bot.model import Command, Ticket
from whyred.forge.model import Pull
from whyred.frontends.demo import project
from whyred.reports.contents import Contents, Counts, Entry, Run, Status, Summary, packed
from whyred.reports.logs import read_log_contents
from whyred.reports.naming import Namer

PULLS = {212: "Round VAT for each line", 214: "Offer gift wrapping", 215: "Retry webhooks"}
RED, KNOWN_GOOD = min(PULLS), project.BROKEN_FOR


@contextmanager
def demo_project() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="whyred-") as top:
        folder, now = Path(top, "shop"), time.time()
        folder.mkdir()
        (folder / "whyred.toml").write_text(project.SETTINGS)
        (folder / "whyred-quarantine.toml").write_text(project.QUARANTINE)
        times = [now - 3600 * (2 + project.HOURS_APART * age) for age in range(project.COMMITS)]
        trunk = _commits(folder, times)
        with Store(None, folder) as store:
            for age in reversed(range(project.COMMITS)):
                _add_jobs(store, folder, Run(trunk[age], "", branch="main", at=times[age]), age)
            for number in PULLS:
                _add_pull(store, folder, number, now - 1200 * (216 - number))
            _add_merges(store, trunk, times)
            found = json.loads((resources.files(__package__) / "diagnosis.json").read_bytes())
            add_diagnosis(store, StoredDiagnosis(found["test"], trunk[8], times[7], found))
        yield folder


def _commits(folder: Path, times: Sequence[float]) -> list[str]:
    def commit(branch: str, subject: str, at: float, mark: int) -> str:
        who = f"committer whyred demo <demo@example.invalid> {at:.0f} +0000"
        return f"commit refs/heads/{branch}\nmark :{mark + 1}\n{who}\ndata <<END\n{subject}\nEND\n"

    trunk = [commit("main", project.subject(age), at, age) for age, at in enumerate(times)][::-1]
    good, pulls = f"from :{KNOWN_GOOD + 1}\n", []
    for number, title in PULLS.items():
        base = "from :1\n" if number == RED else good
        pulls.append(commit(f"pull-{number}", title, times[0], number) + base)
    if git.output(folder, "init") is None:
        raise UsageError("the demo needs git", "install it")
    data = "\n".join([*trunk, *pulls, f"reset refs/heads/viable/strict\n{good}"]).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=data, check=True)
    return git.lines(folder, "rev-list", "main")


def _add_jobs(
    store: Store, folder: Path, run: Run, age: int, failing: Sequence[Entry] = ()
) -> None:
    rng, own = Random(f"{age} {run.pull_request}"), {each.test: each for each in failing}
    for job in project.JOBS:
        for shard in range(project.SHARDS):
            name, at = f"{job} {shard + 1}/{project.SHARDS}", run.at + rng.uniform(300, 1100)
            tests = project.TESTS[shard :: project.SHARDS]
            entries = [project.entry(test, job, age, rng) for test in tests]
            entries = [own.get(e.test, e) if job == "linux 3.13" else e for e in entries]
            contents: Contents | None = _report(entries)
            if (job, shard) == ("macos", 0) and age in (11, 58):
                contents = read_log_contents(project.LOG, "job.log", Namer(folder), ())
            if contents:
                add_file(store, replace(run, job=name, at=at), contents)


def _report(entries: Sequence[Entry]) -> Contents:
    failed = sum(each.status == Status.FAILED for each in entries)
    counts, seconds = Counts(len(entries) - failed, failed), sum(e.seconds for e in entries)
    return Contents(Summary("junit.xml", "junit", counts, seconds), packed(entries))


def _add_pull(store: Store, folder: Path, number: int, at: float) -> None:
    """Add a pull request. The first has a new failure and a flake; the others are queued."""
    branch, is_red = f"pull-{number}", number == RED
    head = git.resolved(folder, branch) or ""
    wrong = replace(project.FLAKES[project.RECEIPT][2], message="assert 1189 == 1190")
    errors = {project.RECEIPT: project.FLAKES[project.RECEIPT][2], project.TESTS[7]: wrong}
    failing = [Entry(test, Status.FAILED, 1, 1, True, (how,)) for test, how in errors.items()]
    run = Run(head, "", branch=branch, pull_request=number, at=at - 1200)
    _add_jobs(store, folder, run, 0 if is_red else KNOWN_GOOD, failing if is_red else ())
    about = number, PULLS[number], "", "demo", head, branch, ""
    pull = Pull(*about, False, True, "main", "open", False, "", at, "")
    ledger.PULLS.put(store, number, pull, at, head, is_open=True)
    if not is_red:
        ticket = Ticket(number, number, "demo", Command("merge"), at, head=head, target="main")
        ledger.TICKETS.put(store, number, ticket, at, number, is_open=True)


def _add_merges(store: Store, trunk: Sequence[str], times: Sequence[float]) -> None:
    reverts = {36: "landrace", 80: "nosignal"}
    for age, (commit, at) in enumerate(zip(trunk, times, strict=True)):
        number = 200 - age
        command = Command("merge", "The release is due." if age % 29 == 4 else "")
        ticket = Ticket(number, number, "demo", command, at, landed=commit, result="merged")
        if age in reverts:
            command = Command("revert", "It broke trunk.", kind=reverts[age])
            ticket = replace(ticket, command=command, result="reverted")
        ledger.TICKETS.put(store, number, ticket, at, number)
