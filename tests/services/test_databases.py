"""Real PostgreSQL and Redis servers that hold the user's own data."""

import shutil
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psycopg
import pytest

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"
MODES = pytest.mark.parametrize("mode", ["default", "journal", "portable"], indirect=True)


@pytest.fixture(autouse=True)
def clients(project):
    project.python = f"{sys.prefix}/services/clients/bin/python"
    assert Path(project.python).exists(), "use `make test-services`"


@pytest.fixture
def shop(project, postgres):
    """A development database. Calling it runs SQL there."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres.format("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")

    def sql(text):
        with psycopg.connect(sql.url) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    sql.name, sql.url = name, postgres.format(name)
    sql("CREATE TABLE shop_product (id bigserial PRIMARY KEY, name text)")
    sql("INSERT INTO shop_product VALUES (7, 'my own')")
    return sql


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("mode", "options"),
    [("default", ""), ("audit", ""), ("journal", "--reuse-db")],
    indirect=["mode"],
)
def test_django_leaves_the_development_database_alone(project, shop, mode, options):
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": shop.name, "USER": "ci"}
    database["HOST"] = shop.url.partition("host=")[2]
    del project.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write(
        {
            "pytest.ini": f"[pytest]\nDJANGO_SETTINGS_MODULE = settings\naddopts = {options}",
            "shop/__init__.py": "",
            "shop/models.py": """
                from django.db import models
                class Product(models.Model):
                    name = models.TextField()
            """,
        },
        settings=f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database}}}",
        test_shop="""
        import pytest
        from shop.models import Product
        pytestmark = pytest.mark.django_db(transaction=True)
        def test_create():
            Product.objects.create(name="a")
        def test_first_id():
            assert Product.objects.create(name="b").pk == 1
        """,
    )
    answer = project.diagnose(*mode, "--fix", test="test_shop.py::test_first_id")
    assert shop("SELECT * FROM shop_product") == [(7, "my own")]
    if options:  # The kept test database's sequence goes on from trial to trial.
        assert answer["stopped"] == "server"
    else:
        assert answer["culprits"] == ["test_shop.py::test_create"]
        assert not shop(f"SELECT 1 FROM pg_database WHERE datname = 'test_{shop.name}'")


@pytest.mark.postgres
@pytest.mark.parametrize("client", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_state_that_is_put_back_cannot_redirect_libpq(project, shop, mode, client):
    """With the culprit's change put back, the victim would empty the user's table."""
    victim = f"""
        connection = {client}.connect({shop.url!r})
        if ctypes.CDLL(None).getenv(b"RAN") and not state.seen:
            connection.cursor().execute("DELETE FROM shop_product")
            connection.commit()
        connection.close()
        assert not state.seen
    """
    project.plant("state.seen.append(1)\nos.putenv('RAN', '1')", victim, f"import ctypes, {client}")
    assert project.diagnose(*mode)["culprits"] == [CULPRIT]
    assert shop("SELECT * FROM shop_product") == [(7, "my own")]


@pytest.fixture
def redis(project):
    """The start of a `redis-cli` command for a server of this test's own."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    places = [shutil.which("redis-server"), f"{sys.prefix}/services/redis/bin/redis-server"]
    program = Path(next(filter(None, places)))
    command = [program, "--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", project.top]
    client = [str(program.with_name("redis-cli")), "-p", port]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        project.wait_for(lambda: project.run(*client, "ping").stdout == "PONG\n")
        yield client
        server.terminate()


@pytest.mark.redis
@MODES
def test_a_leaked_key_is_blamed_on_its_writer_or_on_nobody(project, redis, mode):
    cache = f"import redis\ncache = redis.Redis('127.0.0.1', {redis[-1]}, db=9)"
    project.plant("cache.set('rate', 21)", "assert not cache.get('rate')", cache)
    project.run(*redis, "set", "mine", "kept")
    answer = project.diagnose(*mode)
    assert (answer["culprits"], answer["stopped"]) == ([], "server")
    assert f"127.0.0.1:{redis[-1]}" in answer["lead"]["summary"]
    answer = project.diagnose(*mode, "--quick", "--reset", f"{' '.join(redis)} -n 9 flushdb")
    assert answer["culprits"] == [CULPRIT]
    assert project.run(*redis, "get", "mine").stdout == "kept\n"
