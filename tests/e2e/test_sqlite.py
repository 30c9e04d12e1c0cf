"""Rows in SQLite are named and put back one table at a time."""

import sqlite3
from contextlib import closing

import pytest
from projects import CULPRIT

SCHEMA = """
    CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, password TEXT);
    CREATE TABLE log (text TEXT);
    INSERT INTO users VALUES (1, 'ann', 'k9x2-f7q1-z8');
"""
FIXTURE = """
    import pytest, sqlite3
    @pytest.fixture
    def db():
        db = sqlite3.connect("app.db")
        yield db
        db.close()
"""


def plant(project, culprit, victim):
    with closing(sqlite3.connect(project.path / "app.db")) as db:
        db.executescript(SCHEMA)
    project.write(
        conftest=FIXTURE,
        test_b=f"def test_culprit(db):\n    db.execute({culprit!r})\n"
        "    db.execute('INSERT INTO log VALUES (1)')\n    db.commit()\n",
        test_z=f"def test_victim(db):\n    assert db.execute({victim!r}).fetchone() == (1,)\n",
    )


@pytest.mark.parametrize(
    ("culprit", "victim", "name", "after"),
    [
        (
            "INSERT INTO users VALUES (2, 'bob', 'k9x2-f7q1-z9')",
            "SELECT count(*) FROM users",
            "sqlite users in app.db",
            "2 rows: + (id=2, name='bob', password=***)",
        ),
        (
            "UPDATE users SET name = 'eve'",
            "SELECT name = 'ann' FROM users",
            "sqlite users in app.db",
            "1 row: (id=1, name='ann') became (id=1, name='eve')",
        ),
        (
            "DROP TABLE users",
            "SELECT count(*) FROM users",
            "sqlite users in app.db (table)",
            "<absent>",
        ),
    ],
)
def test_the_piece_its_statement_and_its_line(project, culprit, victim, name, after):
    plant(project, culprit, victim)
    answer = project.diagnose()
    (state,) = answer["state"]
    assert (answer["culprits"], state["name"], state["after"]) == ([CULPRIT], name, after)
    assert state["written_at"] == "test_b.py:2" and state["statement"][:10] == culprit[:10]
    assert "k9x2" not in str(answer)


@pytest.mark.parametrize(("condition", "ending"), [("IF NOT EXISTS", ""), ("", " (table)")])
def test_a_new_table_is_named_only_if_its_rows_are_not_enough(project, condition, ending):
    project.write(
        conftest=FIXTURE,
        test_z=f"""
        def test_victim(db):
            db.execute("CREATE TABLE {condition} n (id INTEGER PRIMARY KEY)")
            with db:
                assert db.execute("INSERT INTO n DEFAULT VALUES").lastrowid == 1
        """,
    )
    assert [each["name"] for each in project.diagnose()["state"]] == [f"sqlite n in app.db{ending}"]
