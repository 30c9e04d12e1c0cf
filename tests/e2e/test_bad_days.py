"""Interrupts, kills, full disks, rivals and rude tests. SOAK=N tries N times as many moments."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from projects import VICTIM
from repositories import FLAKE, junit

SOAK = int(os.environ.get("SOAK", "1"))
WHYRED = sys.executable, "-m", "whyred"
CULPRIT = ["test_b.py::test_culprit"]
LOOP = "def test_loop():\n    for n in range(3):\n        assert n < 3\n"
COMMANDS = {
    "diagnose": [VICTIM, "--fix"],
    "replay": ["order.json"],
    "hunt": ["--budget", "20s"],
    "profile": [],
    "split": ["test_loop.py::test_loop"],
    "run": ["--retries", "1", "--", "-p", "no:cacheprovider", "--ignore=test_b.py"],
    "ingest": ["big.xml"],
    "triage": [],
    "history": [],
    "plan": ["--shards", "2"],
    "quarantine": ["suggest"],
    "store": ["prune", "--older-than", "9d"],
    "serve": ["--port", "0"],
}
SECONDS = {"diagnose": 4, "hunt": 6, "split": 3, "run": 2, "profile": 1.5}  # About; else 1


@pytest.fixture
def busy(repository):
    project = repository.project.plant("open('made', 'w').close(); state.seen.append(1)")
    order = json.dumps({"format": 1, "order": [*CULPRIT, VICTIM]})
    many = junit(**{f"test_{n}": None for n in range(5000)})
    project.write({"order.json": order, "big.xml": many}, test_loop=LOOP)
    repository.commit()
    repository.report(test_x=FLAKE)
    return project


def users_files(project):
    return {path: state for path, state in project.files().items() if ".git" not in path.parts}


@pytest.mark.parametrize("verb", COMMANDS)
def test_an_interrupt_or_a_kill_at_any_moment(busy, repository, verb):
    before, dice = users_files(busy), random.Random(verb)
    for number in (signal.SIGINT, signal.SIGKILL) * SOAK:
        process = busy.start(*WHYRED, verb, *COMMANDS[verb])
        time.sleep(moment := dice.uniform(0.1, SECONDS.get(verb, 1)))
        os.killpg(process.pid, number)
        said = process.communicate()[1]
        assert process.returncode != 3 and "whyred/frontends/cli" not in said, (moment, said)
        if number == signal.SIGINT:
            assert users_files(busy) == before, moment
        busy.wait_for(lambda: not busy.processes())
    assert busy.whyred("replay", "order.json").returncode == 1  # It recovers from a kill.
    assert users_files(busy) == before
    assert repository.json("history", "test_x")["errors"]
    assert repository.json("ingest", "big.xml")["files"][0]["cases"] == 5000


def limited(project, size, *arguments):
    """No file may grow past that size, which fails a write as a full disk does."""
    return project.run("sh", "-c", f'ulimit -f {size // 512}; exec "$@"', "sh", *WHYRED, *arguments)


@pytest.mark.parametrize("verb", ["diagnose", "run", "ingest", "plan"])
def test_a_full_disk_is_named(busy, repository, verb):
    before = users_files(busy)
    done = limited(busy, 0, verb, *COMMANDS[verb])
    assert done.returncode == 2 and "disk" in done.stderr and "Traceback" not in done.stderr
    busy.wait_for(lambda: not busy.processes())
    assert users_files(busy) == before and repository.json("history", "test_x")["errors"]


def test_a_full_disk_spoils_no_file_that_we_edit(busy, repository):
    repository.json("quarantine", "add", VICTIM, "--reason", "x" * 100_000)
    before = users_files(busy)
    done = limited(busy, 70_000, "quarantine", "add", *CULPRIT, "--reason", "another")
    assert done.returncode == 2 and "whyred-quarantine.toml" in done.stderr
    assert users_files(busy) == before


def test_a_failure_for_lack_of_space_is_not_called_broken(project):
    project.plant(victim="raise OSError(28, os.strerror(28))")
    answer = project.diagnose("--budget", "60s")
    assert not answer["confirmed"] and "disk" in answer["lead"]["summary"]


def test_output_that_cannot_be_written(repository):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*WHYRED, "env"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert "No space left" in done.stderr and "Traceback" not in done.stderr


def test_two_at_once(busy, mode):
    before = users_files(busy)
    commands = [("diagnose", VICTIM, "--json", *mode)] * 2 + [("ingest", "big.xml", "--json")]
    rivals = [busy.start(*WHYRED, *each) for each in commands]
    answers = [json.loads(each.communicate()[0]) for each in rivals]
    assert [each.returncode for each in rivals] == [0, 0, 0]
    assert answers[0]["culprits"] == answers[1]["culprits"] == CULPRIT
    assert users_files(busy) == before


@pytest.mark.parametrize("capture", ["fd", "no"])
def test_tests_that_flood_their_output_or_read_their_input(project, capture):
    rude = """
        import os, sys
        def test_floods():
            for _ in range(300): os.write(1, b"\\xff" * 100_000), print("x" * 1000, file=sys.stderr)
        def test_reads(): os.read(0, 1)
        def test_asks(): input()
    """
    project.plant().write(test_rude=rude)
    assert project.diagnose("--", f"--capture={capture}")["culprits"] == CULPRIT
    run = project.command("run", "--junit", "out.xml", "--", f"--capture={capture}")
    assert project.run("sh", "-c", '"$@" >/dev/null 2>&1', "sh", *run).returncode == 1
    assert 'failures="2"' in (project.path / "out.xml").read_text()
