"""`whyred ingest`, and the store behind it, in SQLite and in PostgreSQL."""

import gzip
import sys

import pytest
from projects import VICTIM
from repositories import junit
from stores import rows

from whyred.ci.history.database import Store


def test_the_same_file_counts_once_in_a_run(repository, db):
    (repository.path / "a.xml").write_text(junit(test_1=None))
    (repository.path / "b.xml").write_text(junit(test_1=None), encoding="utf-16")
    assert [f["new"] for f in repository.json("ingest", "a.xml", "b.xml")["files"]] == [True, False]
    assert "stored already" in repository.whyred("ingest", "a.xml").stdout
    assert rows(db) == 1
    repository.commit()
    assert repository.json("ingest", "a.xml")["files"][0]["new"]


def test_a_bad_file_is_named_and_blocks_until_it_is_fixed(repository, db):
    files = {"good.xml": junit(test_1=None), "bad.xml": "<testsuite>\n<a></b>", "bad.zip": "no"}
    repository.project.write(files)
    done = repository.whyred("ingest", "bad.xml", "gone.xml", "good.xml")
    assert done.returncode == 2 and rows(db) == 1
    assert "bad.xml is not well-formed XML, at line 2" in done.stderr and "gone.xml" in done.stderr
    assert repository.classes() == ["unknown"]
    repository.project.write({"bad.xml": junit(test_2=None)})
    repository.whyred("ingest", "bad.xml")
    assert repository.classes() == []
    assert "bad.zip" in repository.json("ingest", "bad.zip")["refused"][0]["message"]


def test_odd_text_is_stored_as_text(repository, db):
    name = "t'); DROP TABLE runs; -- %s ? \N{PILE OF POO}"
    repository.report("--job", name, **{name: "ValueError: 100% _sure_"})
    (repository.path / "odd.log").write_bytes(b"ValueError: \0\xff\n")
    assert repository.whyred("ingest", "odd.log").returncode == 0
    assert repository.json("history", "%s ?")["runs"][0]["job"] == name
    assert len(repository.json("history", "--error", "100% _SURE")["errors"]) == 1
    assert not repository.json("history", "--error", "1%sure")["errors"]


def test_a_users_log_rule(repository):
    settings = "log-rules = [{pattern = 'GPU fell off', kind = 'infra'}]"
    repository.commit({"whyred.toml": settings})
    repository.project.write({"job.log": "GPU fell off the bus\nRuntimeError: no device\n"})
    (file,) = repository.json("ingest", "job.log")["files"]
    assert file["ending"] == {"kind": "infra", "line": 1, "text": "GPU fell off the bus"}
    assert repository.classes() == ["infra"]


def test_else_it_comes_from_git_and_edits_are_marked(repository):
    (repository.path / "a.xml").write_text(junit(test_1=None))
    run = repository.json("ingest", "a.xml")["files"][0]["run"]
    assert (run["commit"], run["branch"]) == (repository.first, "main")
    assert (
        repository.json("ingest", "a.xml", "--commit", repository.first[:7])["files"][0]["run"][
            "commit"
        ]
        == run["commit"]
    )
    repository.project.write(state="edited = True")
    assert repository.json("ingest", "a.xml")["files"][0]["run"]["commit"].startswith(
        f"{repository.first}+"
    )
    assert repository.git("status", "--porcelain") == "M state.py"


def many(repository, name, count):
    (repository.path / name).write_text(junit(**{f"test_{n}": None for n in range(count)}))
    return sys.executable, "-m", "whyred", "ingest", name


def test_eight_writers_at_once_on_a_new_store(repository, db):
    command = many(repository, "a.xml", 2000)
    writers = [repository.project.start(*command, "--job", f"j{n // 2}") for n in range(8)]
    assert [(each.communicate()[1], each.returncode) for each in writers] == [("", 0)] * 8
    assert [rows(db, table) for table in ("runs", "files", "tests", "results")] == [
        4,
        4,
        2000,
        8000,
    ]


DYING = """
import os, signal, sys
from sqlalchemy import Engine, event
from whyred.frontends.cli import main
left = int(sys.argv.pop(1))
@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    global left
    left -= sys.argv[-1] in statement
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.parametrize(("statement", "nth"), [("CREATE TABLE", 3), ("INTO results", 2)])
def test_kill_9_leaves_all_of_a_file_or_nothing(repository, db, statement, nth):
    command = many(repository, "a.xml", 41_000)
    dying = sys.executable, "-c", DYING, str(nth), *command[3:], "--job", statement
    assert repository.project.run(*dying).returncode == -9
    assert [rows(db, table) for table in ("runs", "files", "tests", "results")] == [0] * 4
    assert repository.project.run(*command).returncode == 0
    assert rows(db) == 41_000


def test_a_newer_store_is_refused(repository, db):
    repository.report(test_1=None)
    with Store(db, None) as store, store.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for command in (["ingest", "junit.xml"], ["triage"], ["history"]):
        done = repository.whyred(*command)
        assert done.returncode == 2 and "newer whyred" in done.stderr


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("state.py", "not a database"),
        ("no/such/folder.db", "unable to open"),
        ("mysql://bob:hunter2@/x", "cannot keep"),
        ("postgresql://bob:hunter2@/x?host=/no/such/folder", "cannot use"),
    ],
)
def test_a_store_that_cannot_be_used(repository, address, cause):
    (repository.path / "a.xml").write_text(junit(test_1=None))
    done = repository.whyred("ingest", "a.xml", "--db", address)
    assert done.returncode == 2 and cause in done.stderr and "hunter2" not in done.stderr
    assert repository.git("status", "--porcelain") == ""


def test_export_and_import_carry_everything(repository, db):
    repository.project.plant()
    repository.flake()
    repository.project.diagnose("--quick")

    def answers(*flags):
        return [repository.json(*c, *flags) for c in (["history"], ["history", VICTIM], ["triage"])]

    repository.json("store", "export", "all.gz")
    assert repository.whyred("store", "export", "all.gz").returncode == 2
    assert repository.json("store", "import", "all.gz", "--db", "other.db")["imported"] == 3
    assert answers("--db", "other.db") == answers() and answers()[1]["diagnoses"]
    repository.json("store", "export", "back", "--db", "other.db")
    assert repository.json("store", "import", "back") == {"format": 1, "imported": 0, "known": 3}
    assert (
        repository.json("ingest", "junit.xml", "--attempt", "2", "--db", "other.db")["files"][0][
            "new"
        ]
        is False
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), ""),
        (lambda data: data.decode().encode("utf-16"), ""),
        (lambda data: data.rpartition(b"{")[0], "cut off after line 3"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "has format 2"),
        (lambda data: data.replace(b'::test_1",1', b'::test_1",9'), "line 2"),
        (lambda data: data.replace(b'"batches":', b'"batches":' + b"[" * 100_000), "line 2"),
        (lambda data: gzip.compress(data)[:-20], "cannot read"),
    ],
)
def test_importing_what_was_edited_or_damaged(repository, edit, cause):
    repository.report(test_1=None)
    repository.json("store", "export", "all")
    (repository.path / "all").write_bytes(edit((repository.path / "all").read_bytes()))
    done = repository.whyred("store", "import", "all", "--db", "other.db")
    assert done.returncode == 2 * bool(cause) and cause in done.stderr
