"""Files that the released commit c7f9c61 wrote must stay readable. Never regenerate them.

That commit's `diagnose`, `quarantine add`, `run`, `ingest`, `plan` and `store export` were run on
a project of four tests. Its Python API wrote the bot's rows, the slow list, the baseline and the
replays with conditions. `store.sql` is SQLite's dump of its history, at revision 0003. The only
edit since is the interpreter's folder, now /shop, and the digest of the diagnosis that names it.
"""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from datetime import date
from pathlib import Path

import msgspec
import pytest

from whyred.ci.history import marks, transfer
from whyred.ci.history.database import Store
from whyred.ci.quarantine.file import edit_quarantine, read_quarantine
from whyred.ci.quarantine.model import Quarantined
from whyred.ci.shards import slow_file
from whyred.ci.shards.model import Plan, Shard
from whyred.core.files import read_document
from whyred.diagnosis import document
from whyred.diagnosis.hunt.baseline import read_baseline, write_baseline
from whyred.forge.ledger import RECORD_TYPES
from whyred.reports.recordings import read_recording
from whyred.trials.model.conditions import Ballast, Clock, Conditions, Delay, Line, Overlap, Timing
from whyred.trials.model.replay import Replay
from whyred.trials.replays import read_replay

FIXTURES = Path(__file__).with_name("c7f9c61")
CULPRIT, VICTIM = "test_cart.py::test_add", "test_cart.py::test_empty"
LINE = Line("cart.py", 3, "save()")
REPLAYS = {
    "order": Replay(1, (CULPRIT, VICTIM), seconds=0.0630773560005764),
    "clock": Replay(
        1,
        (VICTIM,),
        Conditions(
            files=("test_cart.py",),
            clock=Clock("2028-02-29T00:00:00", crossing=2),
            zone="Pacific/Kiritimati",
        ),
        seconds=0.5,
    ),
    "locale": Replay(
        1,
        (VICTIM,),
        Conditions(
            hash_seed="3", random_seed=11, randomly_seed=5, locale="tr_TR.UTF-8", after_itself=True
        ),
        pytest_args=("-x",),
        randomly_seed=5,
    ),
    "timing": Replay(
        1,
        (VICTIM,),
        Conditions(timing=Timing(1e-6, True, True, Delay(LINE, "thread", 0.05, 3, once=True))),
    ),
    "overlap": Replay(
        1, (CULPRIT, VICTIM), Conditions(overlap=Overlap("culprit", LINE, 2, 5.0, True))
    ),
    "ballast": Replay(
        1,
        (f"{VICTIM}[a]",),
        Conditions(ballast=Ballast("open files", 900)),
        places={f"{VICTIM}[a]": (0, 2)},
        memory_limit=2**30,
    ),
}


def stored(name):
    return json.loads((FIXTURES / name).read_text())


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def like(old, new):
    """Return `new` without the keys that have been added since `old` was written."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], value) for key, value in new.items() if key in old}
    # A signature is an array, and has gained a last value.
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and new[len(old) :] in ([], [""])
        and len(old) <= len(new)
    ):
        return list(map(like, old, new))
    return new


def assert_holds_the_export(store, folder):
    transfer.export(store, folder / "again.jsonl")
    old, new = (
        list(map(json.loads, path.read_text().splitlines()))
        for path in (FIXTURES / "export.jsonl", folder / "again.jsonl")
    )
    assert like(old, new) == old


def test_store(tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.db")) as connection:
        connection.executescript((FIXTURES / "store.sql").read_text())
        assert connection.execute("SELECT * FROM alembic_version").fetchall() == [("0003",)]
    with Store(str(tmp_path / "history.db"), tmp_path) as store:
        assert_holds_the_export(store, tmp_path)
        assert marks.get(store, "builds") == 300
        assert transfer.import_(store, FIXTURES / "export.jsonl", RECORD_TYPES) == (0, 3)


def test_export(tmp_path):
    with Store(str(tmp_path / "history.db"), tmp_path) as store:
        assert transfer.import_(store, FIXTURES / "export.jsonl", RECORD_TYPES) == (3, 0)
        assert_holds_the_export(store, tmp_path)


def test_record():
    recording = read_recording((FIXTURES / "record.json").read_text(), "record.json")
    assert like(stored("record.json"), as_json(recording)) == stored("record.json")
    labels = [result.label for result in recording.results]
    assert labels == ["passed", "quarantined", "flaky", "skipped"]


@pytest.mark.parametrize("name", REPLAYS)
def test_replay(name):
    replay = read_replay(FIXTURES / f"replay_{name}.json")
    assert replay == REPLAYS[name]
    assert as_json(replay) == stored(f"replay_{name}.json") | {"runner": "pytest"}


def test_plan():
    plan = read_document(FIXTURES / "plan.json", Plan, "a plan", "")
    shards = Shard(90, None, 1, (CULPRIT,)), Shard(21.5, None, 2, (VICTIM, "test_pay.py"))
    assert plan == Plan(shards=shards, lower_bound=90, slow=(CULPRIT,))
    assert as_json(plan) == stored("plan.json")


def test_baseline(tmp_path):
    known = read_baseline(FIXTURES / "baseline.json")
    assert known == {(VICTIM, "polluted"), ("test_cart.py::test_total", "hash-seed")}
    write_baseline(tmp_path / "again.json", known)
    assert (tmp_path / "again.json").read_text() == (FIXTURES / "baseline.json").read_text()


def test_slow_list():
    lists = slow_file.read(FIXTURES / "slow.json")
    assert lists == {"e2e": (CULPRIT, "test_pay.py::test_card[visa]"), "unit": (CULPRIT,)}
    assert json.loads(slow_file.encoded(lists)) == stored("slow.json")


def test_quarantine(tmp_path):
    path = Path(shutil.copy(FIXTURES / "quarantine.toml", tmp_path))
    first, second = read_quarantine(path)
    added = date(2026, 12, 29)
    link = "https://example.invalid/issues/7"
    assert msgspec.structs.replace(first, replay="") == Quarantined(
        VICTIM, "polluted by test_add", "ada", ("linux",), link, added, date(2030, 1, 1)
    )
    assert msgspec.json.decode(first.replay, type=Replay) == REPLAYS["order"]
    assert second == Quarantined(
        "test_cart.py::test_print", "hangs", "ada", (), "", added, date(2027, 3, 29), skip=True
    )
    edit_quarantine(tmp_path / "again.toml", [first, second])
    assert tomllib.loads((tmp_path / "again.toml").read_text()) == tomllib.loads(path.read_text())


def test_diagnosis():
    old = stored("diagnosis.json")
    assert like(old, as_json(document.decode_diagnosis(old))) == old
