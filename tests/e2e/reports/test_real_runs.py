"""Each format as real pytest writes it, read back as an order and a failure."""

import sys

import pytest
from msgspec.structs import replace
from report_files import SHOP, VICTIM, sessions_of

from whyred.core.errors import UsageError
from whyred.reports import guess_victim, read_report, recall
from whyred.reports.model import LoggedFailure, Shuffle

FRAMES = (("shop/test_b.py", 10), ("shop/test_b.py", 5))
MORE = "second line"
FORMATS = ["log", "xml", "jsonl"]


def recalled(path, collected=SHOP, test=None):
    return recall(read_report(path), collected, test, unstable=pytest.fail)


def listed(out):
    return [line for line in (out / "log").read_text().splitlines() if "::" in line]


@pytest.mark.parametrize("file", FORMATS)
def test_an_ordered_file_gives_the_order_and_the_failure(run, file):
    found = recalled(run("shop -v") / file)
    assert (found.victim, found.before) == (VICTIM, tuple(SHOP[:5]))
    assert (found.exact, found.notes) == (True, ())
    expected = LoggedFailure("failure", "call", "ValueError", "bad", FRAMES, detail=MORE)
    assert replace(found.failure, statement="", raised_by="") == expected
    assert found.failure.raised_by.startswith("raise ValueError")


@pytest.mark.parametrize(
    ("arguments", "exact"),
    [
        ("shop -vv --color=yes --tb=short", True),
        ("shop -v -s -o console_output_style=count", True),
        ("shop -q -rA --tb=long", True),
        ("shop", False),
        ("shop -q", False),
        ("shop -rs", False),
    ],
)
def test_console_styles(run, arguments, exact):
    found = recalled(run(arguments) / "log")
    assert (found.victim, found.before, found.exact) == (VICTIM, tuple(SHOP[:5]), exact)
    expected = LoggedFailure("failure", "call", "ValueError", "bad", FRAMES, detail=MORE)
    assert replace(found.failure, statement="", raised_by="") == expected
    assert found.failure.raised_by.startswith("raise ValueError")
    assert [("with -v" in note) for note in found.notes] == ([] if exact else [True])


@pytest.mark.parametrize(("style", "lines"), [("native", [10, 5]), ("line", [5]), ("no", [])])
def test_traceback_styles(run, style, lines):
    failure = recalled(run(f"shop -v --tb={style}") / "log").failure
    assert (failure.phase, failure.exception, failure.message) == ("call", "ValueError", "bad")
    assert [line for path, line in failure.frames if path.endswith("test_b.py")] == lines


@pytest.mark.parametrize(("file", "guess"), [("log", VICTIM), ("jsonl", VICTIM), ("xml", None)])
def test_a_victim_is_guessed_only_from_a_stated_id(run, file, guess):
    assert guess_victim(read_report(run("shop -v") / file)) == guess


def test_toolchain(run):
    toolchain = read_report(run("shop -v") / "log").toolchain
    assert toolchain.python == sys.version.split()[0]
    assert (toolchain.pytest, toolchain.platform) == (pytest.__version__, sys.platform)
    assert list(toolchain.plugins) == ["reportlog"]
    assert read_report(run("shop -v") / "jsonl").toolchain.pytest == pytest.__version__


def test_ids_printed_from_another_folder(run):
    found = recalled(run("../shop -v", cwd="kinds") / "log")
    assert (found.victim, found.before, found.notes) == (VICTIM, tuple(SHOP[:5]), ())


@pytest.mark.parametrize("file", FORMATS)
def test_ids_from_another_rootdir(run, file):
    found = recalled(run("-v --rootdir=. -c /dev/null", cwd="shop") / file)
    assert (found.victim, found.before, found.notes) == (VICTIM, tuple(SHOP[:5]), ())


def test_a_collection_is_a_list(run):
    found = recalled(run("shop --collect-only -q") / "log")
    assert (found.victim, found.before, found.exact) == (SHOP[-1], tuple(SHOP[:-1]), True)
    assert (found.failure, found.notes) == (None, ())


def test_the_order_of_files_is_kept_without_v(run):
    found = recalled(run("shop/test_b.py shop/test_a.py") / "log")
    assert found.before == (SHOP[4],)


@pytest.mark.parametrize(
    ("flags", "shuffle"),
    [
        ("-p randomly --randomly-seed=3", Shuffle(randomly_seed=3)),
        (
            "-p random_order --random-order-bucket=global --random-order-seed=7",
            Shuffle(random_order_seed="7", random_order_bucket="global"),
        ),
    ],
)
def test_a_seed_stands_in_for_the_order(run, flags, shuffle):
    shuffled = listed(run(f"shop --collect-only -q {flags}"))
    log = run(f"shop {flags}") / "log"
    assert read_report(log).shuffle == shuffle
    assert recalled(log, shuffled).before == tuple(shuffled[: shuffled.index(VICTIM)])


@pytest.mark.parametrize("file", FORMATS)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test_setup", ("failure", "setup", "OSError", "up")),
        ("test_teardown", ("failure", "teardown", "OSError", "down")),
        ("test_both", ("failure", "call", "AssertionError", "assert 1 == 2")),
        ("TestU::test_sub", ("failure", "call", "KeyError", "1")),
        ("test_memory", ("out-of-memory", "call", "MemoryError", "")),
        ("test_slow", ("hang", "call", "Failed", "Timeout (>0.2s) from pytest-timeout.")),
        ("test_syntax", ("failure", "call", "SyntaxError", "'(' was never closed")),
        ("test_group", ("failure", "call", "ExceptionGroup", "g (1 sub-exception)")),
        ("test_dash[a] - b]", ("failure", "call", "AssertionError", "assert ['a] - b'] == []")),
    ],
)
def test_kinds_of_failure_are_one_attempt_each(run, file, name, expected):
    collected = listed(run("kinds --collect-only -q -p timeout"))
    test = f"kinds/test_kinds.py::{name}"
    found = recalled(run("kinds -v -p timeout") / file, collected, test)
    failure = found.failure
    assert (failure.symptom, failure.phase, failure.exception, failure.message) == expected
    assert (found.before, found.notes) == (tuple(collected[: collected.index(test)]), ())


RERUN = [f"rerun/test_rerun.py::test_{name}" for name in ("first", "flaky", "red")]


@pytest.mark.parametrize("file", FORMATS)
def test_reruns_stay_in_the_order(run, file):
    found = recalled(run("rerun -v -p rerunfailures") / file, RERUN)
    assert (found.victim, found.before) == (RERUN[2], (RERUN[0], RERUN[1], RERUN[1]))


@pytest.mark.parametrize("file", FORMATS)
def test_a_cured_failure_counts_when_nothing_else_failed(run, file):
    found = recalled(run("rerun -v -p rerunfailures -k not(red)") / file, RERUN)
    assert (found.victim, found.before) == (RERUN[1], (RERUN[0],))


DEATH = [f"death/test_death.py::test_{name}" for name in ("first", "abort", "hang")]


@pytest.mark.parametrize(
    ("arguments", "file", "victim", "symptom"),
    [
        ("-v", "log", 1, "crash"),
        ("-v", "jsonl", 1, "crash"),
        ("-q", "log", 1, "crash"),
        ("-v -k not(abort)", "log", 2, "hang"),
        *(("-v -k not(hang) -p xdist -n1", file, 1, "crash") for file in FORMATS),
    ],
)
def test_a_process_that_dies_names_its_last_test(run, arguments, file, victim, symptom):
    found = recalled(run(f"death -p timeout {arguments}") / file, DEATH)
    assert (found.victim, found.before) == (DEATH[victim], (DEATH[0],))
    assert (found.failure.symptom, found.failure.exception) == (symptom, None)


WORKERS = [f"workers/test_workers.py::test_n[{n}]" for n in range(6)]


@pytest.mark.parametrize("file", ["log", "jsonl"])
def test_only_the_victims_worker_counts(run, file):
    found = recalled(run("workers -v -p xdist -n2 --dist=loadgroup") / file, WORKERS)
    assert (found.victim, found.before, found.exact) == (WORKERS[4], (*WORKERS[0:4:2],), True)
    assert found.failure.message == "assert 4 != 4"


def test_xdist_without_v_falls_back_on_the_collection(run):
    found = recalled(run("workers -p xdist -n2") / "log", WORKERS)
    assert (found.victim, found.before, found.exact) == (WORKERS[4], tuple(WORKERS[:4]), False)
    assert "which tests each worker ran" in found.notes[0]


def test_several_failures_are_listed(run):
    collected = listed(run("kinds --collect-only -q -p timeout"))
    with pytest.raises(UsageError, match=r"holds 9 failing tests:\n  \S+::test_setup\n"):
        recalled(run("kinds -v -p timeout") / "log", collected)


@pytest.mark.parametrize("file", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_windows_files_change_nothing(run, tmp_path, file, encoding):
    text = (run("shop -v") / file).read_text().replace("bad", "café")
    saved = ("\n" + text + "\n\n").replace("\n", "\r\n").encode(encoding)
    assert sessions_of(tmp_path, saved) == sessions_of(tmp_path, text.encode())


@pytest.mark.parametrize("file", FORMATS)
def test_a_file_cut_anywhere_is_read_or_refused(run, tmp_path, file):
    data = (run("shop -v") / file).read_bytes()
    for end in range(0, len(data), len(data) // 60):
        (tmp_path / "cut").write_bytes(data[:end])
        try:
            found = recall(read_report(tmp_path / "cut"), SHOP, VICTIM, unstable=set)
        except UsageError:
            continue
        assert found.before == tuple(SHOP[: len(found.before)])
