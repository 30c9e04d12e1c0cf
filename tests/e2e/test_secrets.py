"""Secrets reach nothing that we store or publish, and masking harms nothing else."""

import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from repositories import junit
from servers import served

from whyred.ci.history import writing
from whyred.ci.history.address import StoreError, shown, url_of
from whyred.ci.history.database import Store
from whyred.ci.history.model import StoredDiagnosis
from whyred.core.errors import UsageError
from whyred.core.secrets import aliases, masking
from whyred.core.secrets.aliases import AliasResolver, aliases_of, tagged
from whyred.core.secrets.arguments import restored
from whyred.core.secrets.masking import mask, masked
from whyred.reports.contents import Contents, Counts, Entry, Run, Signature, Status, Summary, packed

S = "HUSH9f3k2x7q"  # Every planted secret starts with these four letters.
URL = "postgresql://ci:{}@db.example.invalid/shop"
SHAPES = {
    "https://h/v1?api_key={}&page=2": "https://h/v1?api_key=***&page=2",
    "https://h/v1?a=1&access_token={} failed": "https://h/v1?a=1&access_token=*** failed",
    "https://h/?X-Amz-Signature={}": "https://h/?X-Amz-Signature=***",
    "https://h/?key={}": "https://h/?key=***",
    "https://h/?next=a%3Ftoken%3D{}": "https://h/?next=a%3Ftoken%3D***",
    "refused Authorization: Basic {}== twice": "refused Authorization: Basic *** twice",
    "Proxy-Authorization: Token {}": "Proxy-Authorization: Token ***",
    "{{'Authorization': 'Digest {}'}}": "{'Authorization': ***}",
    "[(b'authorization', b'Basic {}')]": "[(b'authorization', ***)]",
    "sent Bearer {}": "sent Bearer ***",
    "X-Api-Key: {}": "X-Api-Key: ***",
    "Cookie: theme=dark; id={}": "Cookie: ***",
    "cannot connect: 'host=db password={}'": "cannot connect: 'host=db password=***'",
    "\"host=db password='{} b' user=ci\"": '"host=db password=*** user=ci"',
    "OSError: password={}": "OSError: password=***",
    "password=a,b;c){} next": "password=*** next",
    "password = {}": "password = ***",
    "Server=db;Pwd={};Uid=ci": "Server=db;Pwd=***;Uid=ci",
    "token      = '{}'": "token      = ***",
    "password: str = '{}'": "password: str = ***",
    "os.environ['STRIPE_KEY'] = '{}'": "os.environ['STRIPE_KEY'] = ***",
    "setenv('API_TOKEN', '{}')": "setenv('API_TOKEN', ***)",
    "assert user.password == '{}'": "assert user.password == ***",
    "+  where '{}' = settings.SECRET_KEY": "+  where *** = settings.SECRET_KEY",
    '{{"clientSecret":"{}","n":1}}': '{"clientSecret":***,"n":1}',
    r"'{{\"password\": \"{}\"}}'": r"'{\"password\": ***}'",
    "<password>{}</password>": "<password>***</password>",
    "get(url, auth=('ci', '{}'))": "get(url, auth=(***, ***))",
    "postgresql://ci:{}@db/shop": "postgresql://ci:***@db/shop",
    "redis://:p@s/s#?{}@cache:6379/0 is down": "redis://:***@cache:6379/0 is down",
    "https://{}@h/repo.git": "https://***@h/repo.git",
    "'postgresql://ci:{}'...": "'postgresql://ci:***'...",
    "'postgresql:/...{}@db/shop'": "'postgresql:/...***@db/shop'",
    "deploy --api-token={} -v": "deploy --api-token=*** -v",
    "deploy --password {} -v": "deploy --password *** -v",
    "Command '['deploy', '--token', '{}']'": "Command '['deploy', '--token', ***]'",
    "curl -u ci:{} h": "curl -u ci:*** h",
    "got ghp_{}0123456789": "got ***",
    "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\nok": "***\nok",
    "t.py::test_x[password={}] - boom": "t.py::test_x[password=***] - boom",
}
ORDINARY = [
    "tests/test_auth.py::test_password",
    "tests/test_auth.py::test_token[abc]",
    "whyred: tests/test_auth.py::test_password: Crash: its process died",
    "tests/test_auth.py:12: in test_token",
    "tests/test_secrets.py:12",
    "tests/test_sort.py::test_by[key=len-auth=basic]",
    "tests/test_x.py::test_y[token=None]",
    "KeyError: 'name'",
    "TokenError: unexpected end",
    "invalid token: expired",
    "--- PASS: TestLogin (0.00s)",
    "max_tokens=512, token_count=3, tokenizer=bert, primary_key=True",
    "def login(user: str, password: str, token: str | None = None):",
    "login(password=password, token=self.token)",
    'token = os.environ["API_TOKEN"]',
    "token = b64encode(user).decode()",
    "password = settings.DEFAULT",
    "def refresh(token: AccessToken) -> None:",
    "password = getpass('Password: ')",
    'url = "https://h/?token=" + token',
    'f"password={password}"',
    '@pytest.mark.parametrize("token", "abc")',
    "['token', 'password', 'name']",
    "python -m pytest --no-token tests --password-file creds.txt --token tests/test_a.py",
    "git+ssh://git@h/repo.git@main http://localhost:8080/@scope/name",
    "PWD=/home/ci/project",
    "Basic authentication needs hf_hub_download_file or sk-learn-examples",
    "tiktoken==0.7.0",
]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """A function that sets variables, as if a new process had started with them."""

    def start(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for cached in (masking.inherited, aliases._variables):
            cached.cache_clear()

    monkeypatch.setattr(masking, "_learned", set())
    monkeypatch.setattr(masking, "_aliases", {})
    start()
    yield start
    start()


@pytest.mark.parametrize(("shape", "expected"), SHAPES.items())
def test_each_shape_is_masked_once(shape, expected):
    assert mask(shape.format(S)) == expected == mask(expected)
    assert mask(f"E   OSError: {shape.format(S)}") == f"E   OSError: {expected}"
    assert masking.holding_secrets(["test_a", shape.format(S)]) == [shape.format(S)]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text, environment):
    environment(DB_PASSWORD="password", API_TOKEN="test_auth.py")
    assert mask(text) == text


def test_a_value_from_the_environment_is_masked_whole_or_cut(environment):
    environment(API_TOKEN=f"{S}-middle-{S[::-1]}", DATABASE_URL=URL.format("p4ss-word"))
    assert mask(f"assert '{S}-middle-{S[::-1]}' == 'p4ss-word'") == "assert '***' == '***'"
    assert mask(f"assert '{S[:8]}...{S[::-1][-7:]}' == ''") == "assert '***...***' == ''"


def test_a_document_keeps_its_patch_and_its_keys():
    patch = f"+password = '{S}'\n"
    document = {"fix": {"diff": patch}, "tiktoken": "0.7", "command": ["--token", f"a {S}", "-x"]}
    assert masked(document) == document | {"command": ["--token", "***", "-x"]}


@pytest.mark.parametrize(
    "unit",
    ["a", "key=", "key='", "token=(", "token: ", "--key ", "://", "://a:", "...", "a:...", "eyJ",
     "-----BEGIN PRIVATE KEY-----", "Bearer ", "where 'a' = key ", "\\", " ", "key=a,", "sk-"],
)  # fmt: skip
def test_a_long_line_is_no_obstacle(unit):
    """In quadratic time, none of these would end."""
    assert S not in mask(f"password={S} x ://{unit * (400_000 // len(unit))}")


def case(parameter):
    return f"tests/test_db.py::test_login[{parameter}]"


def test_cases_that_are_masked_alike_keep_apart_in_any_order():
    tests = [case(f"password=pw{n}") for n in range(1000)]
    names = aliases_of(tests)
    assert len(set(names.values())) == 1000 and names == aliases_of(tests[::-1])
    assert all(mask(name) == name and "pw" not in name for name in names.values())
    local = AliasResolver(tests)
    assert all(local.find(names[test]) == [test] for test in tests[::20])


def test_aliases_outlast_the_values(environment):
    found = []
    for first, second in (("a1", "z1"), ("z2", "a2")):
        environment(READ_TOKEN=S + first, WRITE_TOKEN=S + second)
        tests = [case(S + first), case(S + second), case(URL.format(first))]
        found.append([aliases_of(tests)[test] for test in tests])
    assert found[0] == found[1] and len(set(found[0])) == 3
    assert found[0][2] == case(URL.format("***"))


def test_a_stored_name_finds_only_its_own_test():
    one, other, url = case("password=one"), case("password=other"), case(URL.format("new"))
    local = AliasResolver([one, other, url, case(S), case("anonymous")])
    assert local.find(one) == local.find(tagged(one)) == [one]
    assert local.find(case("password=gone")) == []
    assert local.find(case(URL.format("old"))) == local.find(case(URL.format("***"))) == [url]
    assert AliasResolver([case(S), case("anonymous")]).find(case("***")) == [case(S)]
    assert AliasResolver([case(S), case("***")]).find(case("***")) == [case("***")]


@pytest.mark.parametrize(
    ("stored", "given", "expected"),
    [
        ("-l --token=***", "--token=x", "-l --token=x"),
        ("--token *** -k a", "--token=x", "--token=x -k a"),
        ("-o password=*** -l", "-o password=x", "-o password=x -l"),
        ("-l --token=***", "-q --token x", "-q --token x"),
        ("-l t.py::test[password=***]", "", "-l t.py::test"),
        ("-l", "-q", "-q"),
    ],
)
def test_arguments_are_restored(stored, given, expected):
    assert restored(stored.split(), given.split(), "it") == tuple(expected.split())


@pytest.mark.parametrize("given", ["", "-q", "--token=***"])
def test_a_masked_argument_must_be_supplied(given):
    with pytest.raises(UsageError, match=r"argument --token \*\*\*"):
        restored(["-l", "--token", "***"], given.split(), "it")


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


@pytest.mark.parametrize("password", [S, f"a@{S}", f"a/b?c#d:{S}@e", f"1/{S} '[&=]", f"a://{S}"])
def test_a_password_may_hold_any_character(password):
    url = url_of(f"postgres://ci:{password}@db:5432/shop?application_name=a@b")
    assert (url.password, url.query) == (password, {"application_name": "a@b"})
    assert shown(url) == "postgresql://ci:***@db:5432/shop"


@pytest.mark.parametrize(
    "address",
    [f"host=db dbname=shop password={S}", f"password = '{S}/a' host=db", "dbname=shop",
     f"Server=db;Pwd={S}", f"ci:{S}@db/shop", f"postgresql:/ci:{S}@db", f"mysql://ci:p@{S}@db/x",
     f"postgresql://ci:{S}", f"jdbc:postgresql://db/shop?password={S}"],
)  # fmt: skip
@pytest.mark.parametrize("folder", ["", "/project/"])
def test_an_address_that_is_no_path_or_url_is_refused_unseen(folder, address):
    with pytest.raises(StoreError) as caught:
        url_of(folder + address)
    assert S not in str(caught.value) + caught.value.hint


@pytest.mark.parametrize("path", ["/data/user=ci/history.db", r"C:\Users\ci@shop\history.db"])
def test_an_unusual_path_is_still_a_path(path):
    assert url_of(path).database == path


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
