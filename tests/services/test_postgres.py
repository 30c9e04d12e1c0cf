"""Trials get copies of a real PostgreSQL, whose own data never changes."""

import json
import os
import random
import signal
import time

import psycopg
import pytest
from databases import added_lines, diagnose_unharmed, write_pair
from projects import CULPRIT, VICTIM

pytestmark = pytest.mark.postgres
ADD = """db.execute("INSERT INTO orders (name) VALUES ('a')")\ndb.commit()"""
IS_EMPTY = 'assert db.execute("SELECT count(*) FROM orders").fetchone() == (0,)'
QUICK = "--quick"


def states(answer):
    assert answer["confirmed"], answer
    return [each["name"].partition(".")[2] for each in answer["state"]]


@pytest.mark.parametrize("mode", ["journal", "portable"], indirect=True)
def test_a_committed_row_is_named_and_rolled_back(project, shop, mode):
    write_pair(project, ADD, IS_EMPTY)
    answer = diagnose_unharmed(project, shop, *mode, "--fix")
    (state,) = answer["state"]
    assert (answer["culprits"], state["name"]) == ([CULPRIT], f"postgres {shop.name}.orders")
    assert (state["before"], state["after"]) == ("0 rows", "1 row: + (id=1, name='a', paid=false)")
    assert state["statement"] == "INSERT INTO orders (name) VALUES ..."
    assert state["written_at"] == "test_b.py:6"
    assert answer["fix"]["verified"] and "-    db.commit()" in answer["fix"]["diff"]


LEAKS = {
    "orders_id_seq": (
        """db.execute("INSERT INTO orders (name) VALUES ('a')")""",
        """assert db.execute("SELECT nextval('orders_id_seq')").fetchone() == (1,)""",
    ),
    "notes": (
        """db.execute("UPDATE notes SET body = 'x'")\ndb.commit()""",
        """assert db.execute("TABLE notes").fetchall() == [("my own work",)]""",
    ),
    "extra (table)": (
        """db.execute("CREATE TABLE extra (id serial PRIMARY KEY)")\ndb.commit()""",
        """db.execute("CREATE TABLE extra ()")""",
    ),
    "orders (table)": ("""db.execute("DROP TABLE orders")\ndb.commit()""", ADD),
    "orders.note (column)": (
        """db.execute("ALTER TABLE orders ADD note text NOT NULL")\ndb.commit()""",
        """db.execute("INSERT INTO orders (name) VALUES ('a')")""",
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_each_kind_of_piece_is_put_back_alone(project, shop, name):
    write_pair(project, *LEAKS[name])
    answer = diagnose_unharmed(project, shop)
    assert states(answer) == [name]
    assert answer["state"][0]["written_at"] == "test_b.py:6"


@pytest.mark.parametrize(
    ("name", "statement"),
    [("orders", "INSERT INTO orders (name) VALUES ('a')"), ("(transaction)", "SELECT 1 / 0")],
)
def test_a_transaction_that_stays_open_on_a_shared_connection(project, shop, name, statement):
    shared = "import os, psycopg\ndb = psycopg.connect(os.environ['DATABASE_URL'])"
    culprit = f"with contextlib.suppress(Exception):\n    db.execute({statement!r})"
    write_pair(
        project.write(shared=shared),
        culprit,
        IS_EMPTY,
        "",
        "import contextlib\nfrom shared import db",
    )
    answer = diagnose_unharmed(project, shop, "--fix")
    assert [each["name"].endswith(name) for each in answer["state"]] == [True]
    assert "request.addfinalizer(db.rollback)" in added_lines(answer)


CLIENTS = {
    "psycopg2": """
        import os, psycopg2
        def run(sql):
            with psycopg2.connect(os.environ["DATABASE_URL"]) as db, db.cursor() as cursor:
                cursor.execute(sql)
                return cursor.rowcount
    """,
    "asyncpg": """
        import asyncio, asyncpg, os
        async def fetch(sql):
            db = await asyncpg.connect(os.environ["DATABASE_URL"])
            rows = await db.fetch(sql)
            await db.close()
            return len(rows)
        def run(sql):
            return asyncio.run(fetch(sql))
    """,
    "sqlalchemy": """
        import os, sqlalchemy
        engine = sqlalchemy.create_engine(os.environ["DATABASE_URL"].replace(":", "+psycopg:", 1))
        engine.connect().close()  # The pool keeps it, so forks must take it over.
        def run(sql):
            with engine.begin() as db:
                return db.execute(sqlalchemy.text(sql)).rowcount
    """,
    "psql": """
        import os, subprocess
        def run(sql):
            command = ["psql", os.environ["DATABASE_URL"], "-qAtc", sql]
            return len(subprocess.check_output(command).splitlines())
    """,
}


@pytest.mark.parametrize(
    ("client", "mode"),
    [*((each, "default") for each in CLIENTS), ("psycopg2", "audit"), ("asyncpg", "audit")],
    indirect=["mode"],
)
def test_each_client_gets_a_copy(project, shop, client, mode):
    culprit = """run("INSERT INTO orders (name) VALUES ('a')")"""
    write_pair(project, culprit, 'assert not run("TABLE orders")', "", "from client import run")
    answer = diagnose_unharmed(project.write(client=CLIENTS[client]), shop, *mode)
    assert states(answer) == ["orders"] and not answer["notes"]
    assert answer["state"][0]["call_path"][0] == "test_b.py:6"
    if client == "asyncpg":
        assert answer["state"][0]["code"] == "rows = await db.fetch(sql)"


def test_a_fork_takes_over_its_parents_session_with_all_its_state(project, shop):
    shared = """
        import os, psycopg
        db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, prepare_threshold=0)
        db.execute("SET timezone = 'Asia/Tokyo'")
        db.execute("SET app.tenant = 'seven'")
        db.execute("INSERT INTO notes VALUES ('at import')")
        COUNT = "SELECT count(*) FROM notes"
        db.execute(COUNT)
    """
    victim = """
assert db.execute("SELECT current_setting('app.tenant')").fetchone() == ("seven",)
assert db.execute("SHOW timezone").fetchone() == ("Asia/Tokyo",)
assert db.execute(COUNT).fetchone() == (2,)
"""
    culprit = "db.execute('DELETE FROM notes')"
    write_pair(project.write(shared=shared), culprit, victim, "", "from shared import COUNT, db")
    answer = diagnose_unharmed(project, shop, QUICK)
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])


@pytest.fixture
def guarded(project, shop):
    """The tests log in with a password, as a role that owns the database and is no superuser."""
    if not shop.admin("SELECT 1 FROM pg_roles WHERE rolname = 'guarded'"):
        shop.admin("CREATE ROLE guarded LOGIN PASSWORD 'hunter2-xyz'")
    shop.admin(f"ALTER ROLE guarded CREATEDB; ALTER DATABASE {shop.name} OWNER TO guarded")
    shop("ALTER TABLE orders OWNER TO guarded; ALTER TABLE notes OWNER TO guarded")
    (project.home / ".pgpass").write_text("*:5432:*:guarded:hunter2-xyz\n")
    (project.home / ".pgpass").chmod(0o600)
    project.environment["DATABASE_URL"] = shop.url.replace("ci@", "guarded@")


@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_a_role_with_a_password_and_a_foreign_key(project, shop, guarded, mode):
    shop("""
        CREATE SCHEMA app AUTHORIZATION guarded;
        CREATE TABLE app.lines (id int REFERENCES orders, api_token text);
        ALTER TABLE app.lines OWNER TO guarded
    """)
    shop.admin(f"ALTER DATABASE {shop.name} SET search_path = app, public")
    line = "\ndb.execute(\"INSERT INTO lines VALUES (1, 'k9x2-f7q1-z8')\")\ndb.commit()"
    victim = "assert not db.execute('SELECT FROM orders, lines').rowcount"
    write_pair(project, ADD + line, victim)
    answer = diagnose_unharmed(project, shop, *mode)
    assert states(answer) in (["orders"], ["app.lines"])
    stored = b"".join(p.read_bytes() for p in project.path.glob(".whyred/**/*") if p.is_file())
    assert b"hunter2" not in stored and "k9x2" not in json.dumps(answer["state"][0]["after"])


def test_a_database_in_use_is_dumped_and_its_session_stays(project, shop):
    write_pair(project, ADD, IS_EMPTY)
    with psycopg.connect(shop.url) as editor:
        editor.execute("TABLE notes")
        assert diagnose_unharmed(project, shop, QUICK)["culprits"] == [CULPRIT]
        assert editor.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize(
    ("obstacle", "words"),
    [
        ("role", "the role guarded may not create databases"),
        ("size", "and `copy-limit` is 1.0 MiB"),
        ("statement", "a test sends it CREATE ROLE"),
    ],
)
def test_without_a_copy_only_plain_trials_reach_it(project, shop, guarded, obstacle, words):
    """With the culprit's change put back, the victim would empty the user's table."""
    first = "db.execute('SELECT 1')"
    if obstacle == "role":
        shop.admin("ALTER ROLE guarded NOCREATEDB")
    elif obstacle == "size":
        project.write({"whyred.toml": "copy-limit = '1M'"})
    else:
        project.environment["DATABASE_URL"] = shop.url
        first = "db.execute('CREATE ROLE nobody_at_all')"
    victim = f"""{first}
if ctypes.CDLL(None).getenv(b"RAN") and not state.seen:
    db.execute("DELETE FROM notes; DROP ROLE IF EXISTS nobody_at_all")
    db.commit()
assert not state.seen
"""
    culprit = "state.seen.append(1)\nos.putenv('RAN', '1')"
    write_pair(project, culprit, victim, imports="import ctypes, state")
    answer = diagnose_unharmed(project, shop)
    assert (answer["culprits"], answer["state"]) == ([CULPRIT], [])
    assert any(words in note and "--reset" in note for note in answer["notes"]), answer["notes"]


def test_statements_about_other_databases_and_sessions_reach_only_copies(project, shop):
    name = shop.name
    culprit = f"""
with psycopg.connect({shop.address.format("postgres")!r}, autocommit=True) as admin:
    sessions = "pg_stat_activity WHERE datname = %s"
    admin.execute("SELECT pg_terminate_backend(pid) FROM " + sessions, ["{name}"])
    admin.execute('CREATE DATABASE "Other" TEMPLATE {name}')
    admin.execute("UPDATE pg_database SET datallowconn = false WHERE datname = '{name}'")
    admin.execute("DROP DATABASE {name} WITH (FORCE)")
    names = {{name for name, in admin.execute("SELECT d.datname FROM pg_database d")}}
    assert "Other" in names and "{name}" not in names and "whyred" not in str(names)
    admin.execute('ALTER DATABASE "Other" RENAME TO {name}')
with psycopg.connect(os.environ["DATABASE_URL"]) as db:
    assert db.execute("SELECT current_database()").fetchone() == ("{name}",)
    db.execute("DELETE FROM notes")
    subprocess.check_output(["pg_dump", "-Fc", os.environ["DATABASE_URL"]])
"""
    victim = "assert psycopg.connect(os.environ['DATABASE_URL']).execute('TABLE notes').rowcount"
    write_pair(project, culprit, victim, "", "import psycopg, subprocess")
    with psycopg.connect(shop.url) as editor:
        answer = diagnose_unharmed(project, shop, QUICK)
        assert editor.execute("SELECT 1").fetchone() == (1,)
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])


def test_a_copy_has_its_originals_grants(project, shop):
    shop.admin(f"GRANT CREATE ON DATABASE {shop.name} TO pg_monitor")
    write_pair(
        project, ADD, f'db.execute("SET ROLE pg_monitor; CREATE SCHEMA a; RESET ROLE")\n{IS_EMPTY}'
    )
    assert diagnose_unharmed(project, shop, QUICK)["culprits"] == [CULPRIT]


class TestDirtyAlready:
    def test_the_writer_is_found_and_the_users_other_rows_stay(self, project, shop):
        shop("INSERT INTO orders (name) VALUES ('seed'); INSERT INTO orders (name) VALUES ('a')")
        write_pair(project, ADD, IS_EMPTY.replace("(0,)", "(1,)"))
        answer = diagnose_unharmed(project, shop, "--fix")
        assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])
        assert states(answer) == ["orders"] and answer["fix"]["verified"]
        assert any("1 row, (id=2, name='a'" in note for note in answer["notes"])

    def test_its_own_last_run(self, project, shop):
        shop("INSERT INTO orders (name) VALUES ('a')")
        write_pair(project, "pass", ADD)
        assert diagnose_unharmed(project, shop, QUICK)["cause"] == "second-run"

    def test_data_that_no_test_writes(self, project, shop):
        shop("INSERT INTO orders (name) VALUES ('by hand')")
        write_pair(project, "pass", IS_EMPTY)
        answer = diagnose_unharmed(project, shop)
        assert (answer["cause"], answer["confirmed"]) == ("stored-data", True)
        assert "name='by hand'" in answer["factors"][0]["fails"]

    def test_missing_data_is_not_called_broken(self, project, shop):
        write_pair(project, "pass", IS_EMPTY.replace("(0,)", "(5,)"))
        answer = diagnose_unharmed(project, shop)
        assert answer["cause"] == "inconclusive" and shop.name in answer["lead"]["summary"]


class TestPatches:
    def test_the_projects_own_fixture(self, project, shop):
        write_pair(project, ADD, IS_EMPTY)
        fixture = """
@pytest.fixture
def tidy(db):
    yield
    db.execute("DELETE FROM orders")
    db.commit()
"""
        conftest = (project.path / "conftest.py").read_text() + fixture
        project.write(conftest=conftest, test_a="def test_a(tidy): pass")
        answer = diagnose_unharmed(project, shop, "--fix")
        assert '@pytest.mark.usefixtures("tidy")' in added_lines(answer)

    def test_a_row_that_the_product_commits_is_deleted_alone(self, project, shop):
        shop("INSERT INTO orders (name) VALUES ('seed')")
        project.write(orders="def add(db):\n    " + ADD.replace("\n", "\n    "))
        victim = IS_EMPTY.replace("(0,)", "(1,)")
        write_pair(project, "orders.add(db)", victim, imports="import orders")
        lines = added_lines(diagnose_unharmed(project, shop, "--fix"))
        newest = "id = (SELECT max(id) FROM orders WHERE name = 'a' AND paid = false)"
        assert f'db.execute("DELETE FROM orders WHERE {newest}")' in lines

    def test_a_sequence_goes_back_only_as_far_as_its_table(self, project, shop):
        write_pair(project, *LEAKS["orders_id_seq"])
        (line,) = added_lines(diagnose_unharmed(project, shop, "--fix"))
        assert "setval('orders_id_seq', coalesce(max(id), 0) + 1, false) FROM orders" in line


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_copy_is_left_whenever_it_is_stopped(project, shop, redis, ending):
    imports = "import redis\ncache = redis.from_url(os.environ['REDIS_URL'])"
    write_pair(project, f"cache.flushall()\ncache.set('a', 1)\n{ADD}", IS_EMPTY, imports=imports)
    shop.admin("CREATE DATABASE whyred_mine")
    before, chance = (shop.dump(), redis.dump()), random.Random(ending)
    for _ in range(4):
        process = project.start(*project.command("diagnose", VICTIM, "--fix"))
        project.wait_for(lambda p=process: shop.copies()[1:] or p.poll() is not None)
        time.sleep(chance.uniform(0, 2))
        os.killpg(process.pid, ending) if process.poll() is None else None
        process.communicate()
        project.wait_for(lambda: not project.processes())
        if ending == signal.SIGKILL:  # This test needs no server.
            project.write(test_plain="def test_plain(): assert False")
            project.whyred("diagnose", "test_plain.py::test_plain", QUICK, "--budget", "3s")
        assert (shop.dump(), redis.dump()) == before
    shop.admin("DROP DATABASE whyred_mine")
