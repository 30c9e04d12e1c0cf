"""A log with a prefix on each line must read exactly as the clean log does."""

from itertools import zip_longest

import pytest
from report_files import PREFIXES, STAMP, VICTIM, ingested, prefixed, read

from whyred.core.errors import UsageError
from whyred.reports.console import jobs

STYLES = [
    *("shop -v", "shop", "shop -q", "shop -q -rA", "shop -v -s", "shop -v --tb=native"),
    *("shop -qq --tb=line", "shop -v --no-header --color=yes", "shop -q -k first"),
    *("workers -v -p xdist -n2", "death -p timeout -v", "death -p timeout"),
]


@pytest.fixture
def printed(run):
    return lambda arguments: (run(arguments) / "log").read_text().splitlines()


def interleaved(*logs):
    return [line for row in zip_longest(*logs) for line in row if line is not None]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_changes_nothing(printed, prefix):
    for style in STYLES:
        lines = printed(style)
        assert read(lines), style
        assert read(prefixed(lines, prefix)) == read(lines), style


@pytest.mark.parametrize("prefix", ["[py312] ", "1: ", "> ", "nested"])
def test_a_prefix_changes_nothing_in_the_history(printed, prefix):
    lines = [*printed("shop -v"), "a.c:3:1: error: unknown type"]
    contents = ingested(prefixed(lines, prefix))
    assert contents == ingested(lines)
    assert (contents.summary.counts.cases, contents.summary.ending.kind) == (7, "build")


@pytest.mark.parametrize("style", ["shop -v", "shop -q", "shop", "workers -v -p xdist -n2"])
@pytest.mark.parametrize("prefix", ["[py312] ", "1: ", "ISO time", "nested"])
def test_a_log_may_be_cut_at_any_line(printed, style, prefix):
    lines = printed(style)
    for at in range(1, len(lines)):
        assert read(prefixed(lines[:at], prefix)) == read(lines[:at]), f"before {at}"
        assert read(prefixed(lines[at:], prefix)) == read(lines[at:]), f"from {at}"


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
    assert read(interleaved(prefixed(lines, prefix), [other] * len(lines))) == read(lines)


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
    jobs = (prefixed(prefixed(log, inner), name) for log, name in zip(logs, names, strict=True))
    lines = interleaved(*jobs)
    assert read(lines) == read(prefixed(lines, "ISO time")) == read(logs[0]) + read(logs[1])


@pytest.mark.parametrize("outer", ["", "ISO time"])
def test_some_of_pytests_own_lines_may_lack_the_prefix(printed, outer):
    lines = printed("shop -v")
    some = [
        line if n % 3 and line[:1] != "=" else f"[py312] {line}" for n, line in enumerate(lines)
    ]
    assert read(prefixed(some, outer)) == read(lines)


def test_a_job_that_died_beside_one_that_finished(printed):
    logs = printed("death -p timeout -v"), printed("shop -v")
    lines = interleaved(prefixed(logs[0], "1: "), prefixed(logs[1], "2: "))
    assert read(lines) == read(logs[0]) + read(logs[1])


@pytest.mark.parametrize("prefixes", [("> ", ""), ("", "> "), ("1: ", "2: "), ("[a] ", "[a] b| ")])
def test_sessions_in_sequence_may_have_different_prefixes(printed, prefixes):
    logs = printed("shop -v"), printed("shop")
    lines = prefixed(logs[0], prefixes[0]) + prefixed(logs[1], prefixes[1])
    assert read(lines) == read(logs[0]) + read(logs[1])


def test_a_crash_may_be_told_with_another_prefix(printed):
    lines = printed("death -p timeout")
    at = next(n for n, line in enumerate(lines) if line.startswith("Current thread"))
    (session,) = read(prefixed(lines[:at], f"{STAMP} 01O ") + prefixed(lines[at:], f"{STAMP} 01E "))
    assert session == read(lines)[0]
    assert session.unplaced[0].test.endswith("::test_abort")


def test_a_timeout_is_told_without_the_inner_prefix(printed):
    lines = prefixed([*printed("shop -v")[:8], VICTIM], "web-1  | ")
    (session,) = read(prefixed([*lines, "##[error]The operation was canceled."], "ISO time"))
    assert (session.attempts[-1].test, session.attempts[-1].failure.symptom) == (VICTIM, "hang")


def test_the_end_of_a_step_that_docker_repeats_counts_once(printed):
    lines = printed("shop -v")
    assert read(prefixed(lines, "#12 3.456 ") + prefixed(lines[-10:], "3.456 ")) == read(lines)


def test_text_before_the_first_banner_alone_is_no_prefix(printed):
    first, *rest = printed("shop -v")
    assert read([f"Testing... {first}", *rest] * 2) == read([first, *rest] * 2)


@pytest.mark.parametrize("outer", ["", "[py312] "])
@pytest.mark.parametrize("margin", ["E       ", "INFO     inner:run.py:3 ", "[inner] "])
def test_a_session_that_a_test_quotes_is_not_the_logs_own(printed, outer, margin):
    lines = printed("shop -v")
    at = next(n for n, line in enumerate(lines) if "Captured stdout" in line) + 1
    quoted = prefixed(printed("workers -v -p xdist -n2"), margin)
    assert read(prefixed([*lines[:at], *quoted, *lines[at:]], outer)) == read(lines)


def test_too_many_prefixes_are_refused(printed, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_PREFIXES", 2)
    with pytest.raises(UsageError, match="behind more than 2 different prefixes"):
        read(interleaved(*(prefixed(printed("shop -v"), f"[{name}] ") for name in "xyz")))
