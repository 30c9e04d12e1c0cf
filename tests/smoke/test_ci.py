"""One short real run of each command that uses the history."""

import tomllib
import zipfile

from repositories import FLAKE, junit
from running import FLAKY, outcomes, run
from stores import rows


def test_files_folders_globs_and_archives(repository, db):
    repository.project.write(
        {
            "out/a/one.xml": junit(test_1=None),
            "out/coverage.xml": "<?xml version='1.0'?><coverage/>",
            "out/data.json": '{"error": "ValueError: no"}',
            "out/notes.txt": "all well",
            "more/deep/two.xml": junit(test_2=FLAKE),
        }
    )
    with zipfile.ZipFile(repository.path / "artifact", "w") as archive:
        archive.writestr("../three.xml", junit(test_3=None, test_4=None))
        archive.writestr("shot.png", b"\x89PNG")
    files = repository.json("ingest", "out", "more/**/*.xml", "artifact")["files"]
    assert [(f["path"], f["cases"], f["failed"], f["complete"]) for f in files] == [
        ("out/a/one.xml", 1, 0, True),
        ("more/deep/two.xml", 1, 1, True),
        ("artifact!../three.xml", 2, 0, True),
    ]
    assert rows(db) == 4 and not (repository.project.top / "three.xml").exists()


def test_pruning(repository, db):
    repository.report("--at", "2001-02-03", "--job", "old", test_gone=FLAKE, test_1=None)
    repository.report(test_1=None)
    assert repository.whyred("store", "prune", "--older-than", "90").returncode == 2
    assert repository.json("store", "prune", "--older-than", "90d")["removed"] == 1
    assert [rows(db, table) for table in ("runs", "tests", "results", "failures")] == [1, 1, 1, 0]


FILE = "whyred-quarantine.toml"


def entries(repository):
    return tomllib.loads((repository.path / FILE).read_text(encoding="utf-8-sig")).get("test", [])


def test_an_entry_leaves_after_its_probation(repository):
    text = "[[test]]\nid = 'state.py'\nreason = 'r'\nprobation-until = 2001-02-03"
    repository.project.write({FILE: text})
    assert "completed its probation" in repository.whyred("quarantine", "release").stdout
    assert entries(repository)
    repository.whyred("quarantine", "release", "--apply")
    assert not entries(repository)


def test_a_warning_for_each_job_that_a_test_will_not_fit(repository):
    project = repository.project.write(test_a="def test_big(): b'x' * (200 * 2**20)")
    repository.commit({"whyred.toml": "[runners]\nunit = '1G'\nnightly = '150M'"})
    run(project, "--job", "unit")
    plan = repository.json("plan", "--shards", "1", "--runner", "weekly=128M")
    assert [(w["job"], w["test"]) for w in plan["warnings"]] == [
        (job, "test_a.py::test_big") for job in ("nightly", "weekly")
    ]
    assert plan["shards"][0]["memory"] > 200 * 2**20
    assert "will not fit" in repository.whyred("plan").stdout


def test_an_empty_history_blocks_and_is_not_created(repository):
    assert repository.classes() == ["unknown"]
    assert "whyred ingest" in repository.whyred("history").stdout
    assert not (repository.path / ".whyred").exists()


def test_a_rerun_by_a_plugin_is_flaky_too(project):
    answer = run(project.write(test_a=FLAKY), "--", "--reruns=1", plugins=["pytest_rerunfailures"])
    assert outcomes(answer) == {"test_flaky": "flaky"}
