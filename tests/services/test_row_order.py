"""Rows of a real PostgreSQL server in another order."""

import sys
import uuid

import psycopg
import pytest

APP = """
    import {client}
    def names():
        connection = {client}.connect({url!r})
        cursor = connection.cursor()
        cursor.execute("SELECT count(*) FROM items;")
        cursor.execute("SELECT name, name FROM items WHERE name != %s -- All", ("",))
        found = [cursor.fetchone()[0], *(row[0] for row in cursor)]
        if found != ["nut", "bolt"]:
            cursor.execute("INSERT INTO alarms VALUES (1)")
            connection.commit()
        connection.close()
        return found
"""


@pytest.mark.postgres
@pytest.mark.parametrize("client", ["psycopg", "psycopg2"])
def test_reversed_rows_reach_only_a_copy(project, postgres, client):
    project.python = f"{sys.prefix}/services/clients/bin/python"
    name = f"shop_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres.format("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    project.write(
        app=APP.format(client=client, url=postgres.format(name)),
        test_z="import app\ndef test_victim(): assert app.names() == ['nut', 'bolt']",
    )
    with psycopg.connect(postgres.format(name), autocommit=True) as connection:
        connection.execute("CREATE TABLE items (name text); CREATE TABLE alarms (n int)")
        connection.execute("INSERT INTO items VALUES ('nut'), ('bolt')")
        (factor,) = project.diagnose()["factors"]
        assert not connection.execute("SELECT * FROM alarms").fetchall()
    assert (factor["name"], factor["used_at"]) == ("row order", "app.py:6")
