"""A log with a prefix on each line must read exactly as the clean log does."""

import io
from datetime import datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_reports_real_runs import SHOP, VICTIM, run, sessions_of  # noqa: F401

from whyred.core.errors import UsageError
from whyred.reports import sources
from whyred.reports.console import Log, jobs, read_console
from whyred.reports.naming import Namer

STAMP = "2025-01-02T03:04:05.6789012Z"


def clock(n):
    """It passes the end of a year while the session runs."""
    return datetime(2025, 12, 31, 23, 59, 55) + timedelta(seconds=0.7 * n)


FIXED = [
    *("[py312] ", "[pod/tests-abc12/main] ", 'Step #2 - "test": ', "[CI/test]   | ", "1: "),
    *(
        "> ",
        "> > ",
        "    ",
        "\t",
        "\n",
        "# ",
        "| ",
        "web|",
        "==> ",
        "unit ",
        "E ",
        "tëst (3.12) ▶ ",
    ),
    *("[03:04:05] :\t [Step 2/3] ", f"{STAMP} 01O ", f"test (3.12, ubuntu)\tRun tests\t{STAMP} "),
    *("\x1b_bk;t=1735787045678\x07", "\x1b[36mweb-1  | \x1b[0m", "ci.example.org ", "out="),
]
PREFIXES = {repr(text): lambda n, text=text: text for text in FIXED} | {
    "ISO time": lambda n: f"{clock(n).isoformat()}Z ",
    "logging's time": lambda n: f"{clock(n):%F %T},{n * 7 % 3:03} ",
    "time and two spaces": lambda n: f"{clock(n):%T}  ",
    "named days": lambda n: f"{clock(n):%a, %d %b %Y %T} GMT ",
    "syslog": lambda n: f"{clock(n):%b %e %I:%M:%S %p} host pytest[41]: ",
    "counter": lambda n: f"{n}:",
    "counter on the right": lambda n: f"{n:6}\t",
    "counter on the left": lambda n: f"{n:<4}",
    "padded seconds": lambda n: f"[{n * 0.9:8.3f}] ",
    "time since the last line": lambda n: f"+{int(n % 5 == 4)}ms ",
    "docker build": lambda n: f"#12 {n * 0.77:.4g} ",
    "growing column": lambda n: f"web-1{' ' * (1 + n // 9)}| ",
    "level": lambda n: f"[{'INFO' if n % 3 else 'ERROR':5}] ",
    "hash": lambda n: f"{uuid5(NAMESPACE_OID, str(n))} | ",
    "nested": lambda n: f"{clock(n).isoformat()}Z [py312] web-1  | {n}: ",
}
STYLES = [
    *("shop -v", "shop", "shop -q", "shop -q -rA", "shop -v -s", "shop -v --tb=native"),
    *("shop -qq --tb=line", "shop -v --no-header --color=yes", "shop -q -k first"),
    *("workers -v -p xdist -n2", "death -p timeout -v", "death -p timeout"),
]


@pytest.fixture
def printed(run):  # noqa: F811
    return lambda arguments: (run(arguments) / "log").read_text().splitlines()


def dressed(lines, prefix):
    """As many services do, this drops the space that ends the prefix of a blank line."""
    at = PREFIXES.get(prefix, lambda n: prefix)
    return [(at(n) + line).rstrip() for n, line in enumerate(lines)]


def interleaved(*logs):
    return [line for row in zip_longest(*logs) for line in row if line is not None]


def read(lines):
    return read_console(Log("\n".join(lines)))


def ingested(lines):
    source = sources.InputFile("log", lambda: io.BytesIO("\n".join(lines).encode()))
    return sources.read_contents(source, Namer(Path(__file__).parent), ())


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_changes_nothing(printed, prefix):
    for style in STYLES:
        lines = printed(style)
        assert read(lines), style
        assert read(dressed(lines, prefix)) == read(lines), style


@pytest.mark.parametrize("prefix", ["[py312] ", "1: ", "> ", "nested"])
def test_a_prefix_changes_nothing_in_the_history(printed, prefix):
    lines = [*printed("shop -v"), "a.c:3:1: error: unknown type"]
    contents = ingested(dressed(lines, prefix))
    assert contents == ingested(lines)
    assert (contents.summary.counts.cases, contents.summary.ending.kind) == (7, "build")


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab1 2.:-_[]()|>#/*\\\t", max_size=20))
def test_any_prefix_changes_nothing(prefix):
    lines = [
        "=== test session starts ===",
        "collected 2 items",
        "a.py::test_a PASSED [ 50%]",
        "a.py::test_b FAILED [100%]",
        "=== 1 failed, 1 passed in 0.12s ===",
    ]
    assert read(dressed(lines, f"{prefix} ")) == read(lines)


@pytest.mark.parametrize("style", ["shop -v", "shop -q", "shop", "workers -v -p xdist -n2"])
@pytest.mark.parametrize("prefix", ["[py312] ", "1: ", "ISO time", "nested"])
def test_a_log_may_be_cut_at_any_line(printed, style, prefix):
    lines = printed(style)
    for at in range(1, len(lines)):
        assert read(dressed(lines[:at], prefix)) == read(lines[:at]), f"before {at}"
        assert read(dressed(lines[at:], prefix)) == read(lines[at:]), f"from {at}"


@pytest.mark.parametrize("style", ["shop -v", "shop -q", "shop -v --tb=native"])
@pytest.mark.parametrize("prefix", ["[py312] ", "1: ", "nested"])
@pytest.mark.parametrize(
    "other",
    [
        "Still running",
        "[lint] shop/test_a.py::test_none is too long",
        "[lint] FAILED shop/test_a.py::test_none",
        "[py311] E       KeyError: 1",
        "2: shop/test_a.py::test_none",
        "[js] 3 passed in 1.2s",
    ],
)
def test_lines_without_the_prefix_are_not_the_sessions(printed, style, prefix, other):
    lines = printed(style)
    assert read(interleaved(dressed(lines, prefix), [other] * len(lines))) == read(lines)


@pytest.mark.parametrize(
    "names",
    [
        ("[unit] ", "[slow tests] "),
        ("[py311] ", "[py312] "),
        ("[3.9] ", "[3.12] "),
        ("9: ", "10: "),
        ("web-1  | ", "web-10 | "),
        ("[pod/7d9f8b6c5d] ", "[pod/6c5d7d9f8b] "),
        ("", "[other] "),
    ],
    ids=str,
)
@pytest.mark.parametrize("inner", ["", "counter", "ISO time"])
@pytest.mark.parametrize("second", ["shop -v", "shop -q", "workers -v -p xdist -n2"])
def test_parallel_jobs_are_separated(printed, names, inner, second):
    logs = printed("shop -v"), printed(second)
    jobs = (dressed(dressed(log, inner), name) for log, name in zip(logs, names, strict=True))
    lines = interleaved(*jobs)
    assert read(lines) == read(dressed(lines, "ISO time")) == read(logs[0]) + read(logs[1])


@pytest.mark.parametrize("outer", ["", "ISO time"])
def test_some_of_pytests_own_lines_may_lack_the_prefix(printed, outer):
    lines = printed("shop -v")
    some = [
        line if n % 3 and line[:1] != "=" else f"[py312] {line}" for n, line in enumerate(lines)
    ]
    assert read(dressed(some, outer)) == read(lines)


def test_a_job_that_died_beside_one_that_finished(printed):
    logs = printed("death -p timeout -v"), printed("shop -v")
    lines = interleaved(dressed(logs[0], "1: "), dressed(logs[1], "2: "))
    assert read(lines) == read(logs[0]) + read(logs[1])


@pytest.mark.parametrize("prefixes", [("> ", ""), ("", "> "), ("1: ", "2: "), ("[a] ", "[a] b| ")])
def test_sessions_in_sequence_may_have_different_prefixes(printed, prefixes):
    logs = printed("shop -v"), printed("shop")
    lines = dressed(logs[0], prefixes[0]) + dressed(logs[1], prefixes[1])
    assert read(lines) == read(logs[0]) + read(logs[1])


def test_a_crash_may_be_told_with_another_prefix(printed):
    lines = printed("death -p timeout")
    at = next(n for n, line in enumerate(lines) if line.startswith("Current thread"))
    (session,) = read(dressed(lines[:at], f"{STAMP} 01O ") + dressed(lines[at:], f"{STAMP} 01E "))
    assert session == read(lines)[0]
    assert session.unplaced[0].test.endswith("::test_abort")


def test_a_timeout_is_told_without_the_inner_prefix(printed):
    lines = dressed([*printed("shop -v")[:8], VICTIM], "web-1  | ")
    (session,) = read(dressed([*lines, "##[error]The operation was canceled."], "ISO time"))
    assert (session.attempts[-1].test, session.attempts[-1].failure.symptom) == (VICTIM, "hang")


def test_the_end_of_a_step_that_docker_repeats_counts_once(printed):
    lines = printed("shop -v")
    assert read(dressed(lines, "#12 3.456 ") + dressed(lines[-10:], "3.456 ")) == read(lines)


def test_text_before_the_first_banner_alone_is_no_prefix(printed):
    first, *rest = printed("shop -v")
    assert read([f"Testing... {first}", *rest] * 2) == read([first, *rest] * 2)


@pytest.mark.parametrize("outer", ["", "[py312] "])
@pytest.mark.parametrize("margin", ["E       ", "INFO     inner:run.py:3 ", "[inner] "])
def test_a_session_that_a_test_quotes_is_not_the_logs_own(printed, outer, margin):
    lines = printed("shop -v")
    at = next(n for n, line in enumerate(lines) if "Captured stdout" in line) + 1
    quoted = dressed(printed("workers -v -p xdist -n2"), margin)
    assert read(dressed([*lines[:at], *quoted, *lines[at:]], outer)) == read(lines)


def test_too_many_prefixes_are_refused(printed, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_PREFIXES", 2)
    with pytest.raises(UsageError, match="behind more than 2 different prefixes"):
        read(interleaved(*(dressed(printed("shop -v"), f"[{name}] ") for name in "xyz")))


def test_a_path_with_a_space_is_no_prefix():
    (session,) = read(["my tests/a.py::one PASSED [ 50%]", "my tests/a.py::two FAILED [100%]"])
    assert [each.test for each in session.attempts] == ["my tests/a.py::one", "my tests/a.py::two"]


@pytest.mark.parametrize("prefix", ["[py312] ", "ISO time", "- ", "counter on the right"])
def test_a_list_of_ids_may_have_a_prefix(tmp_path, prefix):
    (session,) = sessions_of(tmp_path, "\n".join(dressed(SHOP, prefix)).encode())
    assert [each.test for each in session.attempts] == SHOP


@pytest.mark.parametrize(
    "prefix",
    [
        *("ISO time", "logging's time", "time and two spaces", "named days", "growing column"),
        *("#12 3.456 ", f"[{STAMP}] ", f"{STAMP} 01O ", f"test\tRun tests\t{STAMP} "),
    ],
)
def test_a_job_without_pytest_loses_its_stamps(prefix):
    ending = ingested(dressed(["cc a.c", "a.c:3:1: error: unknown type"], prefix)).summary.ending
    assert (ending.kind, ending.line, ending.number) == ("build", "a.c:3:1: error: unknown type", 2)
