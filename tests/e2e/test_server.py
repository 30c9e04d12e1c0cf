"""The dashboard's JSON, its guards and its uploads."""

import gzip
import json
import socket
import time
from datetime import UTC, datetime

import pytest
from repositories import FLAKE, junit
from servers import PATHS, get, served

from whyred.ci.history.database import Store
from whyred.ci.history.model import LARGEST_UPLOAD
from whyred.forge.ledger import SNAPSHOTS
from whyred.forge.model import Check, CheckSnapshot

READ, UPLOAD = "r" * 16, "u" * 16
BUG = "KeyError: 'total'"
DIAGNOSIS = {"test": "test_a.py::test_x", "cause": "polluted", "confirmed": True}


@pytest.fixture
def server(repository):
    repository.project.environment["WHYRED_UPLOAD_TOKEN"] = UPLOAD
    with served(repository.project) as client:
        yield client


def states(client, query=""):
    rows = get(client, f"trunk{query}")["commits"]
    return [{job: cell["state"] for job, cell in row["jobs"].items()} for row in rows]


def test_trunk_tells_a_breakage_from_a_flake(repository, db):
    good = repository.commit()
    repository.git("branch", "viable/strict")
    for job in ("unit 1/2", "unit 2/2", "db"):
        repository.report("--job", job, test_x=None)
    broken = repository.commit()
    repository.report("--job", "db", test_x=BUG)
    repository.report("--job", "unit 1/2", test_x=FLAKE)
    repository.report("--job", "unit 1/2", "--attempt", "2", test_x=None)
    repository.report("--job", "unit 2/2", test_y=None)
    newest = repository.commit()
    repository.report("--job", "db", test_x=BUG)
    repository.report("--job", "unit 1/2", test_x=None)
    with served(repository.project) as client:
        assert states(client) == [
            {"db": "failed", "unit": "unknown"},
            {"db": "failed", "unit": "flaky"},
            {"db": "passed", "unit": "passed"},
            {},
        ]
        assert states(client, "?shards=1&job=UNIT&hide=green")[1] == {"unit 1/2": "flaky"}
        assert len(states(client, f"?from={good}")) == 2
        trunk, health = get(client, "trunk"), get(client, "health")
        assert [(b["job"], b["since"], b["good"]) for b in trunk["broken"]] == [
            ("db", broken, good)
        ]
        assert [row["commit"] for row in trunk["commits"] if row["known_good"]] == [good]
        assert health["commits"] == {"red": 2, "undecided": 0, "flaky": 0, "green": 1}
        assert health["known_good"]["behind"] == 2
        [failure] = get(client, f"commit/{newest[:8]}")["triage"]["failures"][-1:]
        assert (failure["class"], failure["job"]) == ("broken-trunk", "db")
        [flaky] = get(client, "tests")["tests"]
        one = get(client, f"test?id={flaky['test']}")
        assert {each["exception"] for each in one["errors"]} == {"KeyError", "TimeoutError"}
        assert [each["count"] for each in get(client, "search?q=TOTAL")["errors"]] == [2]
        assert len(get(client, "search?q=test_y")["tests"]) == 1
        assert get(client, "search?q=%25")["tests"] == []
        assert get(client, "tests/slow")["slowest"][0]["seconds"] == 1.5


def test_trunk_is_green_only_by_a_pass(repository, server):
    def see_it_running(started):
        running = CheckSnapshot(commit, started, (Check(1, "unit", "pending", started, 0),))
        with Store(None, repository.path) as store:
            SNAPSHOTS.put(store, commit, running, started)

    repository.report("--job", "unit", test_x=None)
    assert "Trunk is green" in server.get("/").text
    commit = repository.commit()
    repository.project.write({"cut.xml": junit(test_x=None, test_y=None)[:-50]})
    repository.whyred("ingest", "cut.xml", "--job", "unit")
    assert "Trunk is undecided" in server.get("/").text
    see_it_running(time.time())
    assert states(server)[0] == {"unit": "pending"}
    repository.report("--job", "unit", "--attempt", "2", test_x=BUG)
    assert get(server, f"commit/{commit}")["triage"]["blocks"]
    see_it_running(time.time())
    assert "Trunk is red" in server.get("/").text


def test_without_git_a_late_retry_does_not_move_its_commit(project, db):
    def report(commit, ago, error, attempt="1"):
        at = datetime.fromtimestamp(time.time() - ago, UTC).isoformat()
        project.write({"junit.xml": junit(test_x=error)})
        flags = "--commit", commit, "--branch", "main", "--at", at, "--attempt", attempt
        assert project.run("whyred", "ingest", "junit.xml", *flags).returncode == 0

    report("older", 900, FLAKE)
    report("newer", 600, BUG)
    report("older", 300, None, "2")
    with served(project) as client:
        assert [[*row.values()] for row in states(client)] == [["failed"], ["flaky"]]
        assert get(client, "commit/new")["commit"] == "newer"


def test_a_pull_request_shows_its_triage_and_a_masked_excerpt(repository, server):
    repository.report(test_x=None)
    repository.git("switch", "-c", "change")
    head = repository.commit()
    repository.report("--pr", "7", test_x=BUG)
    log = "Fetching\nAPI_TOKEN=hunter22\nOSError: [Errno 28] No space left on device\n"
    repository.project.write({"job.log": log})
    repository.whyred("ingest", "job.log", "--job", "build", "--pr", "7")
    pull = get(server, "pull/7")
    assert sorted(each["class"] for each in pull["head"]["triage"]["failures"]) == ["infra", "new"]
    page = server.get("pull/7").text
    assert "Fetching\nAPI_TOKEN=***" in page and "hunter22" not in page
    assert [(c["pull_request"], c["commit"]) for c in get(server, "pulls")["changes"]] == [
        (7, head)
    ]


def test_a_forks_diagnosis_shows_only_on_its_own_commit(repository, server):
    repository.report(test_x=BUG)
    repository.project.write({"found.json": json.dumps(DIAGNOSIS)})
    flags = "--commit", "theirs", "--branch", "somebody:main", "--pr", "3"
    repository.report(*flags, test_x=BUG)
    assert repository.json("ingest", "found.json", *flags)["files"][0]["diagnoses"] == 1
    assert not get(server, "test?id=test_a.py::test_x")["diagnoses"]
    assert get(server, "test?id=test_a.py::test_x&commit=theirs")["diagnoses"]


def test_odd_addresses_get_a_reason(repository, server):
    repository.report(test_x=None)
    expected = {
        404: ["pull/9", "commit/--all", "commit/", "test?id=x", "test", "trunk?from=nowhere", "x"],
        400: [
            "pull/x",
            f"pull/{2**64}",
            "search?q=%00",
            "test?id=x&days=0",
            "commit/%00",
            "pulls?page=0",
            "tests?sort=x",
        ],
    }
    for status, paths in expected.items():
        for path in paths:
            reply = server.get(f"api/{path}")
            assert server.get(path).status_code == reply.status_code == status, path
            assert reply.json()["error"]


def test_an_upload_counts_once(repository, db, tmp_path):
    repository.project.environment["WHYRED_UPLOAD_TOKEN"] = UPLOAD
    repository.project.write({"junit.xml": junit(test_x=BUG), "found.json": json.dumps(DIAGNOSIS)})
    with served(repository.project) as client:
        command = "ingest", "junit.xml", "found.json", "--server", str(client.base_url)
        repository.project.environment["WHYRED_DB"] = str(tmp_path / "unused.db")
        for is_new in (True, False):
            assert [each["new"] for each in repository.json(*command)["files"]] == [is_new] * 2
        one = get(client, "test?id=test_a.py::test_x")
        assert (len(one["runs"]), len(one["diagnoses"])) == (1, 1)
        repository.project.environment["WHYRED_UPLOAD_TOKEN"] = "a wrong token"
        refused = repository.whyred(*command)
        assert refused.returncode == 2 and "401" in refused.stderr
    assert not (tmp_path / "unused.db").exists()


def test_bad_and_oversize_uploads_are_refused(server):
    headers = {"Authorization": f"Bearer {UPLOAD}"}
    run = {"commit": "c", "job": "j"}
    odd = {"summary": {"path": "p", "format": "junit"}, "batches": [[["a\0", 1]]]}
    for body in ([], {"run": run}, {"run": run, "format": 2}, {"run": run, "contents": odd}):
        assert server.post("api/upload", json=body, headers=headers).status_code == 400
    bomb = gzip.compress(bytes(LARGEST_UPLOAD + 1), 1)
    packed = headers | {"Content-Encoding": "gzip"}
    assert server.post("api/upload", content=bomb, headers=packed).status_code == 413
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as line:
        head = f"Authorization: Bearer {UPLOAD}\r\nContent-Length: {LARGEST_UPLOAD + 1}"
        line.sendall(f"POST /api/upload HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        assert line.recv(100).startswith(b"HTTP/1.1 413")
    assert get(server, "trunk")["empty"]


@pytest.mark.parametrize("token", ["READ", "UPLOAD"])
def test_beyond_loopback_it_needs_both_tokens(repository, token):
    repository.project.environment[f"WHYRED_{token}_TOKEN"] = READ
    done = repository.whyred("serve", "--host", "0.0.0.0", "--port", "0")
    assert done.returncode == 2 and f"WHYRED_{token}" not in done.stderr and "_TOKEN" in done.stderr


def test_without_a_token_it_answers_only_as_localhost(server):
    assert server.get("/", headers={"Host": "rebound.invalid"}).status_code == 403


def test_repositories_are_kept_apart(repository):
    project, own = repository.project, "o" * 16
    (other := project.top / "other").mkdir()
    tokens = {"READ_TOKEN": READ, "UPLOAD_TOKEN": UPLOAD, "READ_TOKEN_OTHER": own}
    project.environment |= {f"WHYRED_{name}": value for name, value in tokens.items()}
    with served(project, str(project.path), str(other)) as client:
        repository.report("--server", f"{client.base_url}r/other", test_x=BUG)
        for path in (*PATHS, "commit/x", "pull/1", "test"):
            for prefix, wrong in (("", UPLOAD), ("api/", ""), ("r/other/api/", READ)):
                assert client.get(prefix + path, auth=("", wrong)).status_code == 401
        assert client.post("api/upload", auth=("", READ)).status_code == 401
        assert client.get("api/trunk", auth=("me", READ)).json()["empty"]
        page = client.get("r/other/", auth=("", own)).text
        assert "Trunk is red" in page and 'href="/r/other/api/trunk"' in page
        assert "other" not in client.get("api/repositories", auth=("", READ)).text
    assert READ not in client.log and UPLOAD not in client.log
