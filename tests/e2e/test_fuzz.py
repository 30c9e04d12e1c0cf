"""Each reader of ours, on damaged copies of real files. SOAK=N tries N times as many."""

import os
import random
import resource
import sys
from contextlib import suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from whyred.ci.history import transfer
from whyred.ci.history.database import Store
from whyred.ci.history.writing import add_file
from whyred.ci.ingest.diagnosis_files import read_diagnoses
from whyred.ci.quarantine.file import read_quarantine
from whyred.ci.shards import slow_file
from whyred.core.errors import UsageError
from whyred.core.settings import read_settings
from whyred.diagnosis.hunt.baseline import read_baseline
from whyred.forge.bot.parsing import parse
from whyred.forge.connect import ForgeAddress, read_event
from whyred.forge.ledger import RECORD_TYPES
from whyred.reports import read_report, recall
from whyred.reports.contents import Run
from whyred.reports.naming import Namer
from whyred.reports.sources import read_contents, sources
from whyred.trials.replays import read_replay

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"
# What one `whyred run` of the planted project wrote. A new run's times would move the damage.
SAMPLES = Path(__file__).parents[1] / "support/samples"  # This file also runs as a script.
ROUNDS = 150 * int(os.environ.get("SOAK", "1"))
MEMORY, SECONDS = 2**30, 60 + ROUNDS  # Of the processor; a reader past either has run away.
ODDITIES = (
    *(
        b"\0",
        b"\xff",
        b"\r",
        b"\n",
        b"\x1b[31m",
        b"\\ud800",
        b"\\u0000",
        b"&#0;",
        b"::",
        b'"',
        b"-",
    ),
    *(b"9" * 5000, b"1e999", b"NaN", b"-1", b"null", b"[]", b"{}", b"true", "\u00b2".encode()),
    *(each * 3000 for each in (b"[", b" ", b"=", b"_ ", b"<a>", b"a.py::", b"(", b"E ")),
)
TEXTS = {
    "whyred.toml": 'db = "h.db"\nretries = 1\n[[bot.rules]]\npaths = ["**"]\n[runners]\na = "1G"\n',
    "held.toml": '[[test]]\nid = "a.py::t"\nreason = "x"\nexpires = 2031-05-17\nskip = true\n',
    "event.json": '{"repository": {"full_name": "o/r"}, "pull_request": {"number": 3}}',
    "order.json": '{"format": 1, "order": ["a.py::t"], "conditions": {"hash_seed": "1"}}',
    "slow.json": '{"format": 1, "slow": {"unit": ["a.py::t"]}}',
    "known.json": '{"format": 1, "findings": [{"test": "a.py::t", "cause": "race"}]}',
    "found.json": '{"test": "a.py::t", "cause": "race", "confirmed": true, "state": []}',
    "comment": 'Please\n```\nx\n```\n/whyred merge -f "a b" --head=0123456789ab -r main',
}


def ingest(path):
    for source in sources(str(path)):
        with suppress(UsageError), Store(":memory:", path.parent) as store:
            add_file(store, Run("c", "j"), read_contents(source, Namer(path.parent), ()))


def diagnose_from(path):
    ingest(path)
    recall(read_report(path), (CULPRIT, VICTIM), VICTIM, unstable=set)


def import_(path):
    with Store(":memory:", path.parent) as store:
        transfer.import_(store, path, RECORD_TYPES)


READERS = {
    **dict.fromkeys(("ci.log", "junit.xml", "r.jsonl", "run.json"), diagnose_from),
    "all.zip": ingest,
    "history.jsonl": import_,
    "whyred.toml": lambda path: read_settings(path.parent),
    "held.toml": read_quarantine,
    "event.json": lambda path: read_event(ForgeAddress("github", "", "o/r"), path),
    "order.json": read_replay,
    "slow.json": slow_file.read,
    "known.json": read_baseline,
    "found.json": lambda path: read_diagnoses(next(sources(str(path)))),
    "comment": lambda path: parse(path.read_text(errors="replace"), "whyred"),
}


def damaged(data, dice):
    for _ in range(dice.choice((1, 1, 2, 5))):
        at, other = (dice.randrange(len(data) + 1) for _ in range(2))
        new = dice.choice((b"", dice.choice(ODDITIES), dice.choice(ODDITIES), data[other:][:200]))
        data = data[:at] + new + data[at + dice.choice((0, 0, 1, 4, 40)) :]
    return data


def fuzz(name):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    path, dice = Path(name).absolute(), random.Random(name)
    READERS[name](path)
    whole = path.read_bytes()
    nested = whole.replace(b'{"', b'{"deep":' + b"[" * 100_000 + b'{"', 1)
    for data in (nested, *(damaged(whole, dice) for _ in range(ROUNDS))):
        path.write_bytes(data)
        with suppress(UsageError):
            READERS[name](path)
    path.write_bytes(whole)


def test_a_damaged_file_is_read_or_refused(project):
    project.plant().write(TEXTS | {path.name: path.read_text() for path in SAMPLES.iterdir()})
    with ZipFile(project.path / "all.zip", "w") as archive:
        for name in ("junit.xml", "ci.log"):
            archive.writestr(ZipInfo(name), (SAMPLES / name).read_bytes(), ZIP_DEFLATED)
    project.environment["SOAK"] = os.environ.get("SOAK", "1")
    runs = {name: project.run(sys.executable, __file__, name) for name in READERS}
    failed = {name: run for name, run in runs.items() if run.returncode}
    assert not failed, "".join(f"{name}: {run.stderr[-900:]}" for name, run in failed.items())


if __name__ == "__main__":
    fuzz(sys.argv[1])
