"""Secrets reach nothing that we store or publish, and masking harms nothing else."""

import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from planted_secrets import SHAPES, URL, S
from repositories import junit
from servers import served

from whyred.ci.history import writing
from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.core.secrets.aliases import tagged
from whyred.core.secrets.masking import mask
from whyred.reports.contents import Contents, Counts, Entry, Run, Signature, Status, Summary, packed

pytestmark = pytest.mark.usefixtures("secret_environment")


@pytest.mark.parametrize(
    "unit",
    ["a", "key=", "key='", "token=(", "token: ", "--key ", "://", "://a:", "...", "a:...", "eyJ",
     "-----BEGIN PRIVATE KEY-----", "Bearer ", "where 'a' = key ", "\\", " ", "key=a,", "sk-"],
)  # fmt: skip
def test_a_long_line_is_no_obstacle(unit):
    """In quadratic time, none of these would end."""
    assert S not in mask(f"password={S} x ://{unit * (400_000 // len(unit))}")


CONFTEST = """
import pytest
def pytest_addoption(parser):
    parser.addoption("--api-token", required=True)
@pytest.fixture
def given(request):
    return request.config.getoption("--api-token")
"""
SHAPED = f"""
import os, pytest
def made(name): return "HU" + "SH" + name + "9f3k2x7q"
@pytest.mark.parametrize("number", range({len(SHAPES)}))
def test_shape(number):
    raise OSError(open("shapes.txt").read().split("|")[number].format(made("shape")))
def test_locals():
    token = made("local")
    assert [token] == []
def test_argument(given): raise OSError(given)
def test_variable(): raise OSError(os.environ["API_TOKEN"])
def test_property(record_property):
    record_property("password", made("property"))
    pytest.skip("token=" + made("skip"))
"""
POLLUTED = """
import os, pytest, state
URL = "postgresql://ci:{}@db.example.invalid/shop"
@pytest.mark.parametrize("url", [URL.format(os.environ[name]) for name in ("ONE", "OTHER")])
def test_login(url):
    if os.environ["ONE"] in url:
        state.session["token"] = "HU" + "SHstate"
    else:
        assert state.session.get("token") is None
"""
ARGUMENT = f"--api-token={S}argument"


def plant(repository):
    repository.project.environment |= {"ONE": f"{S}1", "OTHER": f"{S}2", "API_TOKEN": f"{S}env"}
    repository.commit(conftest=CONFTEST, test_db=POLLUTED, state="session = {}")
    return repository.project


def leaks(project, *texts):
    """The planted secrets in those texts, and in any file or file name of the project."""
    paths = [path for path in project.path.rglob("*") if ".pytest_cache" not in path.parts]
    named = {str(path): path.read_bytes() if path.is_file() else b"" for path in paths}
    named |= {f"text {n}": text.encode() for n, text in enumerate(texts)}
    found = {name: re.findall(rb".{0,40}HUSH\w*", name.encode() + d) for name, d in named.items()}
    return {name: some[0] for name, some in found.items() if some and "__pycache__" not in name}


def test_no_artifact_holds_a_secret(repository):
    project = plant(repository)
    repository.commit({"shapes.txt": "|".join(SHAPES)}, test_shapes=SHAPED)
    flags = "--json", "--record", "run.json", "--markdown", "run.md"
    ran = project.whyred("run", *flags, "--", "-l", "--junitxml=../theirs.xml", ARGUMENT)
    (project.top / "theirs.log").write_text(ran.stderr)
    culprit, victim, *_ = (each["test"] for each in json.loads(ran.stdout)["tests"])
    assert culprit != victim and json.loads(ran.stdout)["counts"]["failed"] == len(SHAPES) + 4

    flags = victim, "--from", "run.json", "--fix", "--html", "page.html", "--", ARGUMENT
    told, answered = (
        project.whyred("diagnose", *flags),
        project.whyred("diagnose", "--json", *flags),
    )
    answer = json.loads(answered.stdout)
    assert (answer["test"], answer["culprits"], answer["notes"]) == (victim, [culprit], [])
    assert answer["state"][0]["after"] == "***" and leaks(project) == {}
    flags = "--markdown", "hunt.md", "--html", "hunt.html", "--", "test_db.py", ARGUMENT
    hunted = project.whyred("hunt", "--annotate", *flags)
    project.whyred("hunt", "--baseline", "known.json", "--update-baseline", *flags)
    assert f"::{victim} fails because" in hunted.stdout
    printed = [ran.stdout, *(done.stdout + done.stderr for done in (told, answered, hunted))]

    # Only the run itself knew that the values of its argument were secret elsewhere too.
    project.environment["PYTEST_ADDOPTS"] = ARGUMENT
    for command in (
        ("ingest", "../theirs.xml", "../theirs.log", "--job", "theirs"),
        ("quarantine", "add", victim, "--reason", f"password={S}"),
        ("plan", "--shards", "40", "--output", "plan.json"),
        ("store", "export", "export.jsonl"),
        ("triage", "--markdown", "triage.md"),
        ("history", victim),
    ):
        done = repository.whyred(*command)
        assert done.returncode in (0, 1), done.stderr
        printed.append(done.stdout + done.stderr)
    assert "replay = " in (project.path / "whyred-quarantine.toml").read_text()
    assert leaks(project, *printed) == {}

    (project.top / "fix.diff").write_text(answer["fix"]["diff"])
    repository.git("apply", "../fix.diff")
    assert project.pytest("test_db.py").returncode == 0


def test_masked_tests_are_found_again_with_other_secrets(repository):
    project = plant(repository)
    first = json.loads(project.whyred("run", "--json", "--", ARGUMENT).stdout)
    culprit, victim = (each["test"] for each in first["tests"])
    repository.whyred("plan", "--shards", "2", "--output", "plan.json")
    project.environment |= {"ONE": f"{S}9", "OTHER": f"{S}0"}

    refused = project.whyred("diagnose")
    assert refused.returncode == 2 and "-- '--api-token=***'" in refused.stderr
    answer = project.diagnose("--quick", "--", ARGUMENT, test=None)
    assert (answer["test"], answer["culprits"]) == (victim, [culprit])
    refused = project.run("sh", "-c", answer["replay"])
    assert refused.returncode == 2 and "-- '--api-token=***'" in refused.stderr
    replayed = project.run("sh", "-c", f"{answer['replay']} -- {ARGUMENT}")
    assert replayed.stdout.startswith(f"FAILED {victim}\n")

    def outcomes(*flags):
        done = project.whyred("run", "--json", *flags, "--", ARGUMENT)
        return {each["test"]: each["outcome"] for each in json.loads(done.stdout)["tests"]}

    assert outcomes("--retries", "1") == {culprit: "passed", victim: "failed"}
    shards = [outcomes("--plan", "plan.json", "--shard", f"{n}/2") for n in (1, 2)]
    assert sorted(test for shard in shards for test in shard) == sorted([culprit, victim])
    repository.whyred("quarantine", "add", culprit, "--reason", "leaks")
    assert outcomes()[victim] == "failed"
    repository.whyred("quarantine", "add", victim, "--reason", "polluted")
    assert outcomes()[victim] == "quarantined"


def test_files_with_unmasked_ids_still_match(repository):
    project = plant(repository)
    culprit, victim = (f"test_db.py::test_login[{URL.format(f'{S}{n}')}]" for n in (1, 2))
    replay = json.dumps({"format": 1, "order": [culprit, victim], "pytest_args": [ARGUMENT]})
    entry = f"[[test]]\nid = '{victim}' # Why\nreason = 'old'\nreplay = '{replay}'\n"
    project.write({"whyred-quarantine.toml": entry})
    (project.top / "replay.json").write_text(replay)
    assert project.whyred("replay", "../replay.json").stdout.startswith("FAILED")
    assert project.whyred("run", "--", ARGUMENT).returncode == 0

    repository.whyred("quarantine", "add", "test_db.py", "--reason", "x", "--platform", "other")
    assert leaks(project) == {} and "# Why" in (project.path / "whyred-quarantine.toml").read_text()
    assert project.whyred("run", "--", ARGUMENT).returncode == 0


def test_an_earlier_store_is_masked_and_still_matches(repository, db, monkeypatch):
    def raw(password):
        return f"test_a.py::test_x[{URL.format(password)}]"

    pair = [f"test_a.py::test_y[password={S}{n}]" for n in (1, 2)]
    error = Signature("OSError", f"https://h/?api_key={S}", phase="call")
    monkeypatch.setattr(writing, "masked_contents", lambda contents: contents)
    monkeypatch.setattr(writing, "masked_diagnosis", lambda kept: kept)
    with Store(db, None) as store:
        for n in (1, 2):
            entries = [Entry(raw(f"{S}{n}"), Status.FAILED, signatures=(error,))]
            entries += [Entry(test, Status.PASSED) for test in pair]
            contents = Contents(Summary("a.xml", "junit", Counts(2, 1)), packed(entries))
            writing.add_file(store, Run(repository.first, "tests", n, "", "main", at=2e9), contents)
        document = {"test": raw(f"{S}1"), "cause": "broken", "confirmed": True}
        replay = {"format": 1, "order": pair, "pytest_args": [ARGUMENT]}
        writing.add_diagnosis(store, StoredDiagnosis(raw(f"{S}1"), "", 1, document, replay))
        with store.writing() as connection:
            connection.exec_driver_sql("DROP TABLE explained")  # Revision 0005 adds it.
            connection.exec_driver_sql("ALTER TABLE failures DROP COLUMN more")  # And 0006 this.
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0003'")

    repository.commit()
    results = {raw(f"{S}3"): str(error)} | dict.fromkeys(pair)
    repository.report(**{test.partition("::")[2]: told for test, told in results.items()})
    assert repository.classes() == ["broken-trunk"]
    past = repository.json("history", raw(f"{S}4"))
    assert (past["test"], len(past["runs"]), len(past["diagnoses"])) == (raw("***"), 3, 1)
    repository.whyred("store", "export", "../export.jsonl")
    exported = (repository.project.top / "export.jsonl").read_text()
    assert all(tagged(test) in exported for test in pair) and S not in exported
    assert not any(S.encode() in path.read_bytes() for path in repository.project.top.glob("*.db*"))


def test_an_unmasked_diagnosis_joins_its_own_case(repository):
    names = [f"test_x[password={S}{n}]" for n in (1, 2)]
    repository.report(**dict.fromkeys(names, "OSError: no"))
    document = {"test": f"test_a.py::{names[1]}", "cause": "broken", "confirmed": True}
    (repository.project.top / "old.json").write_text(json.dumps(document))
    repository.whyred("ingest", "../old.json")
    found = [repository.json("history", f"test_a.py::{name}")["diagnoses"] for name in names]
    assert list(map(len, found)) == [0, 1] and S not in json.dumps(found)


def test_an_upload_is_masked_with_the_job_s_own_variables(repository):
    project = repository.project
    project.environment["WHYRED_UPLOAD_TOKEN"] = "u" * 16
    (project.top / "a.xml").write_text(junit(**{f"test_x[{S}]": f"OSError: {S}"}))
    with served(project) as server:
        project.environment["API_TOKEN"] = S
        assert not repository.whyred("ingest", "../a.xml", "--server", str(server.base_url)).stderr
    with closing(sqlite3.connect(project.path / ".whyred/history.db")) as connection:
        assert connection.execute("SELECT name FROM tests").fetchall() == [
            ("test_a.py::test_x[***]",)
        ]
    assert leaks(project) == {}


def test_the_bot_s_comment_holds_no_secret(stage):
    stage.on_trunk()
    number = stage.propose(**{f"test_y[{URL.format(S)}]": f"OSError: https://h/?api_key={S}"})
    stage.turn(number)
    assert "api_key=***" in (notice := stage.notice(number)) and S not in notice


@pytest.mark.parametrize(
    "address",
    [f"host=/no/such/folder password={S}", f"postgresql://ci:p@{S}@/x?host=/no/such/folder",
     f"postgresql://ci@/x?host=/no/such/folder&password=p&{S}=1"],
)  # fmt: skip
def test_the_db_setting_is_neither_printed_nor_a_file(project, address):
    project.write({"whyred.toml": f"db = '{address}'", "a.xml": junit(test_x=None)})
    done = project.run(sys.executable, "-m", "whyred", "ingest", "a.xml", "--commit", "c")
    (project.path / "whyred.toml").unlink()
    assert done.returncode == 2 and leaks(project, done.stdout, done.stderr) == {}
