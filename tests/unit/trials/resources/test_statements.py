"""What the proxy reads in SQL. A miss would let a trial act on the user's own server."""

import pytest

from whyred.trials.resources.servers.proxy.postgres.statements import Sql


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "CREATE DATABASE \"test_Shop\" WITH TEMPLATE = shop ENCODING 'utf8'",
            ["test_Shop", "shop"],
        ),
        ("create database Copy template 'sh''op'", ["copy", "sh'op"]),
        ("CREATE DATABASE a TEMPLATE template0", ["a"]),
        ('/* why */ DROP -- now\n DATABASE IF EXISTS "a ""b""" WITH (FORCE)', ['a "b"']),
        ("ALTER DATABASE a RENAME TO b", ["a", "b"]),
        ("GRANT CONNECT ON DATABASE a, b TO c", ["a", "b"]),
        ("INSERT INTO notes VALUES ('drop database shop'), (E'\\' drop database a')", []),
        ('SELECT "drop database x", $q$ drop database y $q$', []),
    ],
)
def test_the_databases_that_a_statement_names(text, names):
    assert list(Sql(text).databases().values()) == names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("select 1; create role a", "CREATE ROLE"),
        ("ALTER SYSTEM SET work_mem = 1", "ALTER SYSTEM"),
        ("GRANT admins TO app", "GRANT"),
        ("COPY orders TO '/tmp/x'", "COPY"),
        ("SELECT * FROM dblink('dbname=shop', 'x') t", "dblink"),
        ("DO $$ BEGIN EXECUTE 'DROP USER a'; END $$", "DROP USER"),
        ("DO $$ BEGIN EXECUTE 'ALTER DATABASE shop SET a = 1'; END $$", "ALTER DATABASE"),
        ("DO $$ BEGIN GRANT admins TO app; END $$", "GRANT"),
        ("DELETE FROM pg_catalog.pg_auth_members", "a write to pg_auth_members"),
        ('UPDATE "pg_database" SET datallowconn = false', "a write to pg_database"),
        ("DO $$ BEGIN\n-- create user row\nRAISE 'cannot create user %', 1; END $$", ""),
        ("GRANT SELECT ON orders TO app", ""),
        ("COPY orders TO STDOUT", ""),
        ("INSERT INTO log VALUES ('; create user bob')", ""),
        ('ALTER TABLE "user" DROP role', ""),
        ("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'a'", ""),
        (
            "SELECT pg_terminate_backend(pg_stat_activity.pid) FROM pg_stat_activity "
            "WHERE pg_stat_activity.datname = 'a' AND pid <> pg_backend_pid()",
            "",
        ),
    ],
)
def test_statements_that_act_on_the_whole_server(text, words):
    assert Sql(text).escape == words


@pytest.mark.parametrize(
    ("text", "is_harmless"),
    [
        ("SELECT set_config('TimeZone', 'UTC', false)", True),
        ("SELECT 1 FROM pg_catalog.pg_database WHERE datname = 'a'", True),
        ('CREATE DATABASE "a"', True),
        ("SELECT nextval('a')", False),
        ("BEGIN; DELETE FROM a", False),
        ("SELECT datname INTO kept FROM pg_database", False),
    ],
)
def test_only_a_copy_that_is_sure_to_be_unchanged_is_used_again(text, is_harmless):
    assert Sql(text).leaves_no_trace == is_harmless


@pytest.mark.parametrize(
    ("text", "was_open", "may_commit", "is_open"),
    [
        ("BEGIN", False, False, True),
        ("DELETE FROM a", True, False, True),
        ("DELETE FROM a", False, True, False),
        ("ROLLBACK TO SAVEPOINT s", True, False, True),
        ("ROLLBACK", True, False, False),
        ("ROLLBACK; DELETE FROM a", True, True, False),
        ("BEGIN; DELETE FROM a; END", False, True, False),
        ("SELECT CASE WHEN a THEN 1 END, 'commit'", True, False, True),
    ],
)
def test_which_statements_may_commit(text, was_open, may_commit, is_open):
    assert Sql(text).effect(in_transaction=was_open) == (may_commit, is_open)
