"""Trials get copies of a real Redis, whose own data never changes."""

import asyncio
import socket

import pytest
from databases import added_lines, diagnose_unharmed, write_pair
from projects import CULPRIT

from whyred.trials.resources.servers.proxy.ledger import Ledger
from whyred.trials.resources.servers.proxy.model import Address
from whyred.trials.resources.servers.proxy.redis.server import RedisServer

pytestmark = pytest.mark.redis
CACHE = "import redis\ncache = redis.from_url(os.environ['REDIS_URL'])"
SET, IS_UNSET = "cache.set('rate:eu', 21)", "assert not cache.get('rate:eu')"


@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_a_leaked_key_is_named_and_deleted(project, redis, mode):
    write_pair(project, f"{SET}\ncache.incr('imports')\ncache.get('rate:eu')", IS_UNSET, "", CACHE)
    answer = diagnose_unharmed(project, redis, *mode, "--fix")
    (state,) = answer["state"]
    assert (state["name"], state["before"], state["after"]) == ("redis rate:eu", "<absent>", "'21'")
    assert (state["statement"], state["written_at"]) == ("SET rate:eu", "test_b.py:7")
    assert "cache.delete('rate:eu')" in added_lines(answer)


def test_pipelines_scripts_channels_and_flushes_stay_in_the_copy(project, redis):
    redis("config", "set", "requirepass", "hunter2-xyz")
    redis.login = ["-a", "hunter2-xyz"]
    project.environment["REDIS_URL"] = f"redis://:hunter2-xyz@localhost:{redis.port}/3?protocol=3"
    redis("debug", "populate", "100001")  # Too many to copy, but the tests use another number.
    for number in (3, 14):
        redis("set", "mine", "kept", db=number)
    culprit = """
assert cache.get("mine") == b"kept"
assert cache.register_script("return redis.call('incr', 'n' .. ARGV[1])")(args=[1]) == 1
listener = cache.pubsub()
listener.subscribe("news")
assert listener.get_message(timeout=30)["channel"] == b"news"
assert cache.publish("news", "hello") == 1
assert listener.get_message(timeout=30)["data"] == b"hello"
assert cache.move("n1", 1) and cache.flushall()
assert cache.pipeline().set("a", 1).flushdb().set("b", 2).keys().execute()[-1] == [b"b"]
"""
    write_pair(project, culprit, "assert cache.get('mine')", "", CACHE)
    with socket.create_connection(("127.0.0.1", redis.port)) as worker:  # The user's own
        worker.sendall(b"AUTH hunter2-xyz\r\nSUBSCRIBE news\r\n")
        answer = diagnose_unharmed(project, redis)
        assert b"hello" not in worker.recv(10_000)
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])
    assert [(s["name"], s["statement"]) for s in answer["state"]] == [
        ("redis mine (db 3)", "FLUSHDB")
    ]


def test_a_key_that_is_there_already_and_whose_name_is_a_secret(project, redis):
    redis("config", "set", "timeout", "1")  # It closes idle connections.
    redis("set", key := "session:9dd4e461268c8034f5c8564e155c67a6", "21")
    (project.path / "key").write_text(key)
    culprit, victim = "cache.set(open('key').read(), 1)", "assert cache.dbsize() == 1"
    write_pair(project, culprit, victim, "", CACHE)
    answer = diagnose_unharmed(project, redis)
    assert answer["culprits"] == [CULPRIT] and "9dd4e461" not in str(answer)
    assert answer["state"][0]["name"].startswith("redis session:***~")
    assert any("present" in note for note in answer["notes"])


def test_trials_take_turns_when_few_numbers_are_free(project, redis):
    for number in range(2, 16):
        redis("set", "mine", "kept", db=number)
    write_pair(project, SET, IS_UNSET, "", CACHE)
    answer = diagnose_unharmed(project, redis, "--quick", "--jobs", "3")
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])


def test_a_server_that_would_evict_keys_is_not_copied(project, redis):
    redis("config", "set", "maxmemory", "10mb", "maxmemory-policy", "allkeys-lru")
    write_pair(project, SET, IS_UNSET, "", CACHE)
    answer = project.diagnose()
    assert (answer["culprits"], answer["stopped"]) == ([], "server")
    assert any("maxmemory" in note and "--reset" in note for note in answer["notes"])
    answer = project.diagnose("--quick", "--reset", f"redis-cli -p {redis.port} del rate:eu")
    assert answer["culprits"] == [CULPRIT]
    assert redis("get", "mine") == "my own work"


def test_a_trial_that_reaches_another_local_server_gets_no_copy(project, redis):
    """That server may be the application, which writes to the real database."""
    with socket.create_server(("127.0.0.1", 0), backlog=500) as other:
        reach = f"socket.create_connection({other.getsockname()}).close()"
        victim = f"cache.ping()\n{reach}\nassert cache.client_info()['db'] == 0 and not state.seen"
        write_pair(project, "state.seen.append(1)", victim, "", f"import socket, state\n{CACHE}")
        answer = diagnose_unharmed(project, redis, "--quick")
    assert answer["culprits"] == [CULPRIT]
    assert any("they also reach 127.0.0.1" in note for note in answer["notes"])


def test_a_number_is_empty_and_free_once_it_is_given_up(redis, tmp_path):
    """A killed trial's last command can reach the server after we have begun to clear up."""

    async def last_command(session):
        await asyncio.sleep(0.1)
        await session.call(b"SET", b"late", b"1")
        session.writer.close()

    async def borrow_twice():
        server = await RedisServer.connect(Address("127.0.0.1", redis.port), ())
        await server.begin(Ledger(tmp_path), 1 << 20)
        slot = await server.take_slot({}, 0)
        slot.add([b"late"])
        await asyncio.gather(last_command(await server.open(slot.number)), server.give_up(slot))
        again = await server.take_slot({}, 0)
        await server.close()
        return slot.number, again.number

    before = redis.dump()
    assert len(set(asyncio.run(borrow_twice()))) == 1 and redis.dump() == before


def test_a_scripts_keys_go_and_another_programs_stay(redis, tmp_path):
    async def run_a_script():
        server = await RedisServer.connect(Address("127.0.0.1", redis.port), ())
        await server.begin(Ledger(tmp_path), 1 << 20)
        slot = await server.take_slot({}, 0)
        redis("set", "earlier", "theirs", db=slot.number)
        await slot.expect_script()
        redis("eval", "redis.call('set', 'n' .. 1, 1)", "0", db=slot.number)
        await slot.adopting
        redis("set", "later", "theirs", db=slot.number)
        await server.close()
        return slot.number

    number = asyncio.run(run_a_script())
    assert sorted(redis("keys", "*", db=number).split()) == [
        "earlier",
        "later",
    ]
