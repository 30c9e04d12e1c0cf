"""The quarantine, from a suggestion to the end of probation."""

import tomllib
from datetime import timedelta

import pytest
from projects import VICTIM
from repositories import FLAKE
from running import CRASH, cases, label, outcomes, run

from whyred.ci.quarantine.file import today

FILE = "whyred-quarantine.toml"


def entries(repository):
    return tomllib.loads((repository.path / FILE).read_text(encoding="utf-8-sig")).get("test", [])


@pytest.mark.parametrize("flags", [["-x"], ["-pxdist.plugin", "-n1"]], ids=str)
def test_it_runs_in_place_and_cannot_fail_the_job(repository, flags):
    project = repository.project.plant().write(test_0=CRASH, test_e="def test_never(): 1 / 0")
    for test in ([f"./{VICTIM}"], ["test_0.py"], ["test_e.py::test_never", "--skip"]):
        assert repository.whyred("quarantine", "add", *test, "--reason", "leaks").returncode == 0
    repository.commit()
    answer = run(project, "--", *flags)
    found = outcomes(answer)
    assert [found[f"test_{n}"] for n in ("victim", "crash", "never")] == ["quarantined"] * 2 + [
        "skipped"
    ]
    assert not answer["blocks"] and label(cases(project)["test_victim"]) == "skipped pytest.xfail"
    assert repository.json("history", VICTIM)["runs"][0]["status"] == "failed"
    assert repository.classes() == ["quarantined"] * 2


def test_entries_that_do_not_apply_and_stale_ones(repository):
    tests = "".join(f"def test_{name}(): 1 / 0\n" for name in ("mac", "job", "old", "here"))
    lines = {
        "mac": "platforms = ['macos']",
        "job": "platforms = ['nightly *']",
        "old": "expires = 2001-02-03",
        "here": "platforms = ['linux', 'macos']",
        "gone": "",
    }
    text = "".join(
        f"[[test]]\nid = 'test_a.py::test_{n}'\nreason = 'r'\n{v}\n" for n, v in lines.items()
    )
    answer = run(repository.project.write({FILE: text}, test_a=tests))
    assert list(outcomes(answer).values()) == ["failed", "failed", "failed", "quarantined"]
    assert ["expired" in answer["notes"][0], "stale" in answer["notes"][1]] == [True, True]
    listed = repository.json("quarantine")["tests"]
    assert [(each["state"], each["stale"]) for each in listed[2:]] == [
        ("expired", False),
        ("quarantined", False),
        ("quarantined", True),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edits_keep_the_rest_of_the_file(repository, encoding):
    repository.project.write(test_a="def test_a(): pass\ndef test_b(): pass")
    before = "# Ask first, é\r\n[[test]]\r\nid = 'test_a.py::test_a'  # old\r\nreason = 'r'\r\n"
    (repository.path / FILE).write_bytes(before.encode(encoding))
    reason = 'a "b"\n[[test]]'
    repository.json("quarantine", "add", "test_a.py::test_b", "--reason", reason, "--expires", "3d")
    added = repository.json("quarantine", "list")["tests"][1]
    assert (added["reason"], added["expires"]) == (reason, str(today() + timedelta(3)))
    repository.json("quarantine", "remove", "test_a.py::test_b")
    assert (repository.path / FILE).read_bytes().decode(encoding).rstrip() == before.rstrip()
    for wrong in (["remove", "test_a.py::test_b"], ["add", "test_a.py::test_c", "--reason", "r"]):
        assert repository.whyred("quarantine", *wrong).returncode == 2


def test_a_mistake_in_the_file_is_named(repository):
    repository.project.write({FILE: "[[test]]\nid = 'a.py'\nreason = 'r'\nplatform = 'linux'"})
    done = repository.project.whyred("run")
    assert done.returncode == 2 and "`platform`" in done.stderr and FILE in done.stderr


def test_suggestions_are_capped_and_never_broken(repository):
    flaky = [f"test_{n}" for n in range(3)]
    for _ in range(2):
        repository.commit()
        repository.report(**dict.fromkeys([*flaky, "test_broken", "test_worse"], FLAKE))
        repository.report(
            "--attempt", "2", **dict.fromkeys([*flaky, "test_worse"]), test_broken=FLAKE
        )
    repository.flake("test_once")
    repository.report("--attempt", "3", test_worse=FLAKE)
    first = repository.json("quarantine", "suggest", "--limit", "2")
    assert (len(first["tests"]), first["more"]) == (2, 1) and not (repository.path / FILE).exists()
    for _ in range(3):
        repository.json("quarantine", "suggest", "--limit", "2", "--apply")
    assert [each["id"] for each in entries(repository)] == [f"test_a.py::{name}" for name in flaky]


def test_release_takes_passes_and_the_replay_and_probation_follows(repository):
    project = repository.project.plant()
    repository.commit({"whyred.toml": "[quarantine]\nrelease-rate = 0.7"})  # Three passes
    run(project)
    project.diagnose("--quick", test=None)
    repository.json("quarantine", "add", VICTIM, "--reason", "leaks")

    def release():
        done = repository.whyred("quarantine", "release", VICTIM, "--apply")
        assert done.returncode == ("probation-until" not in entries(repository)[0])
        return done.stdout

    for passes in range(3):
        assert f"{passes} of 3 passes" in release()
        repository.commit()
        run(project, "--", "test_z.py")
    assert "replay still does not pass" in release()
    project.plant(culprit="pass")
    assert f"on probation until {today() + timedelta(14)}" in release()

    project.plant(victim="assert os.path.exists('tried') or os.mkdir('tried')")
    repository.commit()
    assert run(project, "--retries", "1", "--fail-on-flaky")["blocks"]
    assert repository.json("quarantine")["tests"][0]["relapsed"]
    repository.json("quarantine", "suggest", "--apply")
    (entry,) = entries(repository)
    assert entry["reason"] == "leaks" and "probation-until" not in entry
