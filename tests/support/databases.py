"""Real PostgreSQL and Redis servers that hold the user's own data, and projects that use them."""

import shutil
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psycopg
import pytest

CLIENTS = f"{sys.prefix}/services/clients/bin/python"  # `make test-services` builds it.
SCHEMA = """
    CREATE TABLE orders (id serial PRIMARY KEY, name text UNIQUE, paid bool DEFAULT false);
    CREATE TABLE notes (body text);
    INSERT INTO notes VALUES ('my own work')
"""
DB_FIXTURE = """
    import os, psycopg, pytest

    @pytest.fixture
    def db():
        with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
            yield connection
            connection.rollback()
"""


class Shop:
    """A development database. Calling it runs SQL there."""

    def __init__(self, address):
        self.name, self.address = f"shop_{uuid.uuid4().hex[:8]}", address
        self.url, self.folder = address.format(self.name), address.partition("host=")[2]
        self.admin(f"CREATE DATABASE {self.name}")
        self(SCHEMA)

    def __call__(self, text, database=None):
        with psycopg.connect(self.address.format(database or self.name), autocommit=True) as db:
            cursor = db.execute(text)
            return cursor.fetchall() if cursor.description else None

    def admin(self, text):
        return self(text, "postgres")

    def copies(self):
        return self.admin("SELECT datname FROM pg_database WHERE datname ~ '^whyred'")

    def dump(self):
        """All that a diagnosis must leave as it was."""
        text = subprocess.check_output([program("pg_dump"), self.url], text=True)
        lines = [line for line in text.splitlines() if "restrict " not in line]
        names = "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles ORDER BY 1"
        return lines, self.admin(names)


class Redis:
    def __init__(self, port):
        self.port, self.login = port, []

    def __call__(self, *words, db=0):
        command = [program("redis-cli"), "-p", str(self.port), *self.login, "-n", str(db), *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def dump(self):
        return self("debug", "digest"), self("info", "keyspace").count("keys=")


def program(name):
    places = [
        *Path("/usr/lib/postgresql").glob("*/bin"),
        *Path(sys.prefix).glob("services/[pr]*/bin"),
    ]
    found = shutil.which(name, path=":".join(map(str, places))) or shutil.which(name)
    assert found, f"{name} is not installed: use `make test-services`"
    return found


@pytest.fixture
def clients(project):
    project.python = CLIENTS
    assert Path(CLIENTS).exists(), "use `make test-services`"


@pytest.fixture
def shop(project, clients, postgres):
    shop = Shop(postgres)
    project.environment["DATABASE_URL"] = shop.url
    project.environment["PATH"] += f":{Path(program('pg_dump')).parent}"
    project.write(conftest=DB_FIXTURE)
    return shop


@pytest.fixture
def redis(project, clients):
    """A server of this test's own, with one key of the user's."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program("redis-server"), "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    command += ["--dir", project.top, "--enable-debug-command", "local"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        redis = Redis(port)
        project.wait_for(lambda: redis("ping") == "PONG")
        redis("set", "mine", "my own work")
        project.environment["REDIS_URL"] = f"redis://localhost:{port}/0"
        yield redis
        server.terminate()


def write_pair(project, culprit, victim, fixtures="db", imports=""):
    """Like `Project.plant`, for tests that take fixtures, and with fewer innocent ones."""

    def module(name, body):
        lines = "\n".join(f"    {line}" for line in body.strip().splitlines())
        return f"import os\n{imports}\n\n\ndef {name}({fixtures}):\n{lines}\n"

    innocent = f"def test_a({fixtures}):\n    pass\n"
    project.write(
        test_a=innocent,
        test_b=module("test_culprit", culprit),
        test_z=module("test_victim", victim),
    )


def diagnose_unharmed(project, server, *arguments, **options):
    before = server.dump()
    answer = project.diagnose(*arguments, **options)
    assert server.dump() == before
    return answer


def added_lines(answer):
    assert answer["fix"] and answer["fix"]["verified"], answer["notes"]
    lines = answer["fix"]["diff"].splitlines()
    return [
        line[1:].strip() for line in lines if line[:1] == "+" and line[:3] != "+++" and line[1:]
    ]
