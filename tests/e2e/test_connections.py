"""Servers that outlive a trial: who may reach them, and when the search stops."""

import json
import shlex
import signal
import socketserver
import sys
import threading

import pytest

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"
CLIENT = """
import socket, sys
def call(line):
    with socket.create_connection(("127.0.0.1", {port})) as server:
        server.sendall(line.encode() + b"\\n")
        return int(server.recv(99))
if __name__ == "__main__":
    print(call(sys.argv[1]))
"""
IN_C = """
import ctypes, socket, struct
def call(line):
    libc = ctypes.CDLL(None)
    descriptor = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
    address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", {port}, 127, 0, 0, 1)
    assert libc.connect(descriptor, address, len(address)) == 0
    with socket.socket(fileno=descriptor) as server:
        server.sendall(line.encode() + b"\\n")
        return int(server.recv(99))
"""
WAYS = {
    "socket": "client.call(line)",
    "child": "subprocess.run([sys.executable, 'client.py', line], check=True, env={**os.environ})",
    "program": "subprocess.run(['./call.sh', line], check=True)",
    "c": "in_c.call(line)",
}
IMPORTS = "import client, in_c, subprocess, sys"


class Table(socketserver.TCPServer):
    """Counts rows, and remembers every line that it was sent."""

    def __init__(self):
        table = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                table.heard.append(line := self.rfile.readline().decode().strip())
                table.rows = {"add": table.rows + 1, "clear": 0}.get(line, table.rows)
                self.wfile.write(b"%d" % table.rows)

        super().__init__(("127.0.0.1", 0), Handler)
        self.rows, self.heard, self.port = 0, [], self.server_address[1]
        self.name = f"127.0.0.1:{self.port}"
        self.reset = ["--reset", shlex.join([sys.executable, "-S", "client.py", "clear"])]


@pytest.fixture
def table(project):
    with Table() as table:
        threading.Thread(target=table.serve_forever, args=(0.01,), daemon=True).start()
        project.write(client=CLIENT.format(port=table.port), in_c=IN_C.format(port=table.port))
        project.write({"call.sh": f'#!/bin/sh\nexec {sys.executable} -I client.py "$1"\n'})
        (project.path / "call.sh").chmod(0o755)
        yield table
        table.shutdown()


@pytest.mark.parametrize(
    ("mode", "way"),
    [
        *(("default", way) for way in ("program", "c")),
        *(("journal", way) for way in ("child", "c")),
        *(("audit", way) for way in ("socket", "child", "program")),
        ("fresh", "c"),
        ("portable", "socket"),
    ],
    indirect=["mode"],
)
def test_only_plain_trials_reach_a_server(project, table, mode, way):
    """Each trial tells the server whether the culprit's state is as pytest would leave it."""
    culprit = "state.seen.append(1)\nos.putenv('RAN', '1')"
    ran = "bool(ctypes.CDLL(None).getenv(b'RAN'))"
    victim = f"line = str({ran} == bool(state.seen))\n{WAYS[way]}\nassert not state.seen"
    project.plant(culprit, victim, f"{IMPORTS}, ctypes")
    answer = project.diagnose(*mode, "--fix")
    assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])
    assert set(table.heard) == {"True"}
    assert (answer["state"], answer["fix"]) == ([], None)
    assert any("state put back" in note and "--reset" in note for note in answer["notes"])


@pytest.mark.parametrize("mode", ["default", "portable"], indirect=True)
def test_a_reset_lets_every_trial_reach_it(project, table, mode):
    project.plant(victim="assert client.call('add') == 1\nassert not state.seen", imports=IMPORTS)
    answer = project.diagnose(*mode, "--fix", *table.reset)
    assert [each["name"] for each in answer["state"]] == ["state.seen"]
    assert answer["fix"]["verified"]


@pytest.mark.parametrize("mode", ["default", "portable"], indirect=True)
def test_a_leaked_row_stops_the_search_until_there_is_a_reset(project, table, mode):
    project.plant("client.call('add')", "assert client.call('count') == 0", IMPORTS)
    answer = project.diagnose(*mode)
    assert (answer["cause"], answer["stopped"], table.rows) == ("inconclusive", "server", 1)
    assert table.name in answer["lead"]["summary"] and CULPRIT in answer["lead"]["tests"]
    assert "--reset" in answer["next"]

    project.write({"whyred.toml": f"reset = {json.dumps(table.reset[1])}"})
    answer = project.diagnose(*mode, "--quick")
    assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])


def test_a_test_is_not_called_broken_on_rows_that_were_there_already(project, table):
    table.rows = 1
    answer = project.plant(victim="assert client.call('count') == 0", imports=IMPORTS).diagnose()
    assert answer["cause"] == "inconclusive" and table.name in answer["lead"]["summary"]
    project.plant("client.call('add')", "assert client.call('count') == 0", IMPORTS)
    assert (project.diagnose()["stopped"], table.rows) == ("server", 2)


def test_a_test_that_fails_on_a_reset_server_is_broken(project, table):
    project.plant(victim="assert client.call('count') == 7", imports=IMPORTS)
    assert project.diagnose(*table.reset)["cause"] == "broken"


def test_a_reset_that_fails_is_reported(project):
    done = project.plant().whyred("diagnose", VICTIM, "--reset", "echo no such table; exit 3")
    assert done.returncode == 2 and "status 3\nno such table" in done.stderr


@pytest.mark.parametrize("mode", ["default", "portable"], indirect=True)
def test_an_interrupted_trial_ends_its_test_and_all_of_its_teardown(project, table, mode):
    project.write(
        conftest="""
        import client, pytest, time
        @pytest.fixture(scope="session", autouse=True)
        def database():
            client.call("set up")
            yield
            time.sleep(5.5)  # Longer than a trial without a server may take
            client.call("tear down")
        def pytest_sessionfinish():
            if hasattr(client, "ran"):
                client.call("finish")
        """,
        test_z="""
        import client, time
        def test_victim():
            client.ran = True
            while not client.call("waiting"):
                time.sleep(0.05)
            time.sleep(0.5)
            client.call("clean up")
        """,
    )
    process = project.start(*project.command("diagnose", VICTIM, "--json", *mode))
    project.wait_for(lambda: "waiting" in table.heard)
    process.send_signal(signal.SIGINT)
    table.rows = 1
    assert json.loads(process.communicate()[0])["stopped"] == "interrupt"
    heard = [line for line in table.heard if line != "waiting"]
    assert heard == ["set up", "clean up", "tear down", "finish"]
    assert not project.processes()


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@pytest.mark.parametrize("mode", ["default", "journal", "portable"], indirect=True)
def test_a_server_that_the_trial_starts_is_its_own(project, mode, family):
    serve = f"""
        import pathlib, socket
        server = socket.socket(socket.{family})
        server.bind("own.sock" if server.family == socket.AF_UNIX else ("127.0.0.1", 0))
        server.listen()
        print(repr(server.getsockname()), flush=True)
        server.accept()
        pathlib.Path("own.sock").unlink(missing_ok=True)
    """
    victim = f"""
        with subprocess.Popen([sys.executable, "serve.py"], stdout=subprocess.PIPE) as child:
            with socket.socket(socket.{family}) as channel:
                channel.connect(eval(child.stdout.readline()))
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(closed.getsockname())
        assert not state.seen
    """
    project.write(serve=serve).plant(
        victim=victim, imports="import pytest, socket, subprocess, sys"
    )
    answer = project.diagnose(*mode)
    assert [each["name"] for each in answer["state"]] == ["state.seen"]


def test_a_patch_is_not_verified_if_other_tests_need_the_server(project, table):
    project.plant().write(test_a="import client\ndef test_reads(): client.call('count')")
    answer = project.diagnose("--fix")
    assert answer["state"] and not answer["fix"]["verified"]
    assert any(table.name in note for note in answer["notes"])


def test_split_needs_a_reset(project, table):
    loop = "import client\ndef test_loop():\n    for n in range(3):\n        client.call(str(n))"
    project.write(test_loop=loop)
    done = json.loads(project.whyred("split", "test_loop.py::test_loop", "--json").stdout)
    assert done["refusal"]["reason"] == "server" and table.name in done["refusal"]["message"]
    assert project.whyred("split", "test_loop.py::test_loop", *table.reset).returncode == 0


def test_profile_measures_a_loop_whole_if_it_uses_a_server(project, table):
    project.write(test_z="import client\ndef test_victim():\n    for n in 'ab': client.call(n)")
    assert project.whyred("profile", VICTIM).returncode == 0
    assert table.heard == ["a", "b"]


def test_profile_puts_no_state_back_under_a_teardown_that_uses_a_server(project, table):
    project.write(
        state="name, kept = 'development', []",
        test_z="""
        import client, state
        def test_victim(request):
            state.name = "test"
            client.call("create")
            request.config.add_cleanup(lambda: client.call(f"drop {state.name}"))
            state.kept.append(b"x" * (300 << 20))
        """,
    )
    assert project.whyred("profile", VICTIM).returncode == 0
    assert set(table.heard) == {"create", "drop test"}


def test_a_time_limit_does_not_interrupt_a_fixtures_set_up(project, table):
    project.write(
        test_z="""
        import client, pytest, time
        @pytest.fixture
        def database():
            client.call("create")
            time.sleep(12)
            yield
            client.call("drop")
        def test_victim(database): pass
        """
    )
    project.diagnose("--budget", "20s", "--jobs", "1")
    assert table.heard == ["create", "drop"] * max(len(table.heard) // 2, 1)


def test_a_replay_at_another_date_needs_a_reset(project, table):
    project.plant(victim="client.call('count')", imports=IMPORTS)
    saved = {"format": 1, "order": [VICTIM], "conditions": {"clock": {"at": "2031-01-01T00:00"}}}
    project.write({"saved.json": json.dumps(saved)})
    done = project.whyred("replay", "saved.json")
    assert (done.returncode, table.heard) == (2, []) and table.name in done.stderr
    assert project.whyred("replay", "saved.json", *table.reset).returncode == 0


def test_a_hunt_stops_at_a_leaked_row(project, table):
    project.write(
        test_a="import client\ndef test_counts(): assert client.call('count') == 0",
        test_b="import client\ndef test_adds(): client.call('add')",
    )
    found = json.loads(project.whyred("hunt", "--json", "--budget", "200s").stdout)
    assert (found["stopped"], found["findings"]) == ("server", [])
    assert any(table.name in note for note in found["notes"])


def test_run_diagnoses_with_a_reset(project, table):
    project.plant("client.call('add')", "assert client.call('count') == 0", IMPORTS)
    done = json.loads(project.whyred("run", "--diagnose", "--json", *table.reset).stdout)
    assert [each["culprits"] for each in done["diagnoses"]] == [[CULPRIT]]


@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_triage_reruns_no_other_checkout_against_it(repository, table, mode):
    test = "import client\ndef test_x(): assert client.call('count') == {}"
    repository.commit(test_a=test.format(0))
    repository.git("switch", "-c", "change")
    repository.commit(test_a=test.format(1))
    repository.report(test_x="AssertionError: assert 0 == 1")
    assert repository.classes("--rerun") == ["unknown"]
    assert table.name in repository.answer["failures"][0]["evidence"] and not table.heard
    assert repository.classes("--rerun", *table.reset) == ["new"]
