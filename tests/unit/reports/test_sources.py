"""Reports and logs, as the history reads them."""

import io
import re
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_files import contents_of, entries, statuses

from whyred.core.errors import UsageError
from whyred.reports import endings, sources
from whyred.reports.contents import Status
from whyred.reports.junit import parsing, sanitizing
from whyred.reports.naming import Namer
from whyred.reports.similarity import is_generic, same_as

PASSED, FAILED, FLAKY, SKIPPED = Status.PASSED, Status.FAILED, Status.FLAKY, Status.SKIPPED
BOOM = '<failure message="boom"/>'


@pytest.fixture
def read(tmp_path):
    def read(data, name="report"):
        return contents_of(data.encode() if isinstance(data, str) else data, name, tmp_path)

    return read


def suite(*bodies, name="s", attributes=""):
    cases = "".join(f'<testcase classname="c" name="t" {attributes}>{b}</testcase>' for b in bodies)
    return f'<testsuite name="{name}">{cases}</testsuite>'


@pytest.mark.parametrize(
    ("xml", "status"),
    [
        (suite('<flakyFailure message="x"/>'), FLAKY),
        (suite(BOOM + '<flakyError message="x"/>'), FAILED),
        (suite(BOOM + '<rerunFailure message="x"/>'), FAILED),
        (suite(BOOM, "<error/>", ""), Status.REPEATED),
        (suite(BOOM, "<error/>", "", attributes='line="3"'), FLAKY),
        (suite("", BOOM), FAILED),
        (suite("", BOOM, ""), FAILED),
        (suite(BOOM, "", ""), FAILED),
        (suite("<skipped/>", BOOM), FAILED),
        (suite(BOOM, "<skipped/>"), FAILED),
        (suite("", ""), PASSED),
        (suite(BOOM) + suite("", name="other"), FAILED),
        (suite("", "", name="pytest"), FLAKY),
        (suite("", "", BOOM, name="pytest"), FAILED),
        (suite("<skipped/>" + BOOM), FAILED),
        (suite("", attributes='status="notrun"'), SKIPPED),
        (suite("", attributes='status="run" result="skipped"'), SKIPPED),
        (suite("", attributes='status="failed"'), FAILED),
    ],
)
def test_retries_are_folded_and_repeats_are_not(read, xml, status):
    assert statuses(read(xml)) == {"c::t": status}


def test_a_suite_that_pytest_ran_twice_over_is_not_flaky(read):
    cases = "".join(f'<testcase classname="c" name="t{n}"/>' for n in range(30))
    assert {*statuses(read(f'<testsuite name="pytest">{cases * 2}</testsuite>')).values()} == {
        PASSED
    }


def test_each_browser_of_playwright_is_a_test(read):
    one = '<testsuite name="a.spec.ts" hostname="{}"><testcase classname="a.spec.ts" name="t">{}'
    xml = "</testcase></testsuite>".join(
        [one.format("firefox", BOOM), one.format("webkit", ""), ""]
    )
    assert statuses(read(xml)) == {
        "a.spec.ts::t [firefox]": FAILED,
        "a.spec.ts::t [webkit]": PASSED,
    }


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("1.5", 1.5), ("0,03", 0.03), ("6,435", 6.435), ("1,234.5", 1234.5), ("1.234,5", 1234.5)]
    + [(odd, 0) for odd in ("-3", "NaN", "inf", "", "soon")],
)
def test_times(read, time, seconds):
    assert read(suite("", attributes=f'time="{time}"')).summary.seconds == seconds


def test_a_comma_marks_thousands_among_points(read):
    xml = '<testsuite time="1,240.5"><testcase name="t" time="1,234"/></testsuite>'
    assert read(xml).summary.seconds == 1234


SAMPLE = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="s"><testcase classname="c" name="café" time="1.250">
<failure message="expected é" type="a.BadError">at c.café(C.java:3)</failure></testcase>
<testcase classname="c" name="ok" time="0.5"/>
</testsuite>
"""
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n")).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
    "colours": lambda text: re.sub("expected|Value", "\x1b[31m\\g<0>\x1b[0m", text).encode(),
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d\d|5)", ",", text).encode(),
}
SAVED_XML = {
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "declared": lambda text: text.replace("UTF-8", "cp850").encode("cp850"),
    "declared wrongly": lambda text: text.replace("UTF-8", "ISO-8859-1").encode(),
    "declared illegally": lambda text: text.replace("UTF-8", "UTF-16 LE").encode("utf-16"),
    "escaped colours": lambda text: text.replace("expected", "&#27;[1mexpected&#x1B;[m").encode(),
    "doctype": lambda text: text.replace("?>", "?><!DOCTYPE testsuite>").encode(),
    "namespace": lambda text: re.sub(r"<(/?)(?=[a-z])", r"<\1j:", text).encode(),
}
LOG = """===== test session starts =====
test_a.py::test_café FAILED   [100%]
===== short test summary info =====
FAILED test_a.py::test_café - ValueError: é
===== 1 failed in 1.25s =====
"""


@pytest.mark.parametrize("how", [*SAVED, *SAVED_XML])
@pytest.mark.parametrize("chunk", [64, 2**20])
def test_xml_reads_the_same_however_it_was_saved(read, how, chunk, monkeypatch):
    monkeypatch.setattr(sanitizing, "CHUNK", chunk)
    assert read((SAVED | SAVED_XML)[how](SAMPLE)) == read(SAMPLE)
    assert entries(read(SAMPLE))[1].signatures[0].message == "expected é"


@pytest.mark.parametrize("how", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(read, how):
    saved, clean = read(SAVED[how](LOG)), read(LOG)
    assert (saved.batches, saved.summary.seconds) == (clean.batches, 1.25)
    assert saved.summary.ending.line == clean.summary.ending.line


def test_xml_that_is_cut_anywhere_is_never_complete(read):
    start, end = SAMPLE.index('name="s">') + 9, SAMPLE.rindex(">")
    for length in range(start, end):
        summary = read(SAMPLE[:length]).summary
        closed = len(re.findall("</testcase>|/>", SAMPLE[:length]))
        assert (summary.is_complete, summary.counts.cases) == (False, closed)


@pytest.mark.parametrize(
    ("xml", "gap"),
    [
        ('<testsuite tests="6"/>', "claims 6 tests"),
        ('<testsuite errors="1"><testcase name="t"/></testsuite>', "belongs to no test"),
        ('<testsuite><error/><testcase name="t"/></testsuite>', "belongs to no test"),
    ],
)
def test_xml_that_looks_green_and_is_not(read, xml, gap):
    assert gap in read(xml).summary.gap


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("<testsuite>\n<testcase name='a & b'/></testsuite>", "r.xml .* line 2, column 20"),
        ('<!DOCTYPE a [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "entities"),
        ('<!--<testsuite>--><!DOCTYPE a [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "line 1"),
        ("<testsuite>" + "<a>" * 600, "500 deep"),
        ("Not Found", "not XML, at line 1"),
        ("", "empty"),
        ("<?xml version='1.0'?>", "no test suite"),
        ("<!DOCTYPE " * 100_000, "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_xml_is_refused_with_its_cause(read, data, cause):
    with pytest.raises(UsageError, match=cause):
        read(data, "r.xml")


def test_limits(read, tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "LONGEST_TAG", 2**20)
    with pytest.raises(UsageError, match="tag longer than the limit"):
        read('<testsuite name="' + "x" * 2**22)
    with (tmp_path / "huge.xml").open("wb") as file:
        file.write(b"<testsuite>")
        file.truncate(sources.LARGEST_XML + 1)
    monkeypatch.setattr(sources, "LARGEST_ARCHIVE", 2**20)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.xml", " " * 2**21)
    for source in sources.sources(str(tmp_path / "*.*")):
        with pytest.raises(UsageError, match="than the limit"):
            sources.read_contents(source, Namer(tmp_path), ())


PIECES = st.sampled_from(re.findall(r"\w+|\W", SAMPLE + LOG))


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.sampled_from([SAMPLE, LOG]), st.integers(0, 250), st.integers(0, 20), PIECES | st.text())
def test_no_damage_makes_a_reader_crash(tmp_path_factory, text, at, lost, added):
    data = (text[:at] + added + text[at + lost :]).encode(errors="surrogatepass")
    try:
        source = sources.InputFile("r", lambda: io.BytesIO(data))
        contents = sources.read_contents(source, Namer(tmp_path_factory.getbasetemp()), ())
    except UsageError as error:
        assert "r" in str(error).split()
    else:
        assert len(entries(contents)) <= 2


def java(message, line=7):
    trace = f"at org.junit.Assert.fail(Assert.java:1)\nat app.CartTest.total(CartTest.java:{line})"
    return f'<failure type="java.lang.AssertionError" message="{message}">{trace}</failure>'


def python(error, statement="check()"):
    return f"<failure>def t():\n&gt;   {statement}\nE   {error}\n\nt.py:3: X</failure>"


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (java("expected 1"), java("expected 1", line=9), True),
        (java("expected 1"), java("expected 2"), False),
        (java(""), java(""), True),
        (java(""), java("", line=9), False),
        (python("OSError: no 0x7f3a12bc"), python("OSError: no 0x55d0aa10"), True),
        (
            python("OSError: localhost:41233 in 0.52s"),
            python("OSError: localhost:5001 in 3s"),
            True,
        ),
        (python("OSError: /tmp/pytest-4/a0/f"), python("OSError: /tmp/pytest-71/a0/f"), True),
        (python("assert 1999 == 2000"), python("assert 5000 == 2000"), False),
        (python("assert False", "assert a()"), python("assert False", "assert b()"), False),
        (*[python(f"assert {{'sort_key': '{v}'}} == {{}}") for v in ("date", "size")], False),
        (*[python(f"ValueError: {'long ' * 100}{v}") for v in ("date", "size")], False),
        (*[python(f"assert {{1, ...}} == {{}}\nE     {v}") for v in ("tax", "price")], False),
        (*[python(f"assert {{1, ...}}\nE     {a}\nE     {b}") for a, b in ("xy", "yx")], True),
        (*[python("TypeError: no", f"run()\nt.py:1:\n&gt;   {v}()") for v in "ab"], False),
        (python("KeyError: 'a'"), python("KeyError: 'b'"), False),
        (*[f'<failure message="Failed">a_test.go:{n}: got 3</failure>' for n in (4, 9)], True),
        (*[f'<failure message="Failed">a_test.go:4: got {n}</failure>' for n in (3, 5)], False),
        *[
            (each, each, False)
            for message in ("", "Failed", "exited with error code 1", "AssertionError")
            for each in [f'<failure message="{message}"/>']
        ],
    ],
)
def test_which_failures_are_the_same(read, one, other, is_same):
    ours, theirs = (entries(read(suite(each)))[0].signatures[0] for each in (one, other))
    assert bool(same_as(ours, [theirs])) == is_same
    assert is_generic(ours) == (one == other and not is_same)


def test_secrets_are_not_kept(read):
    (entry,) = entries(read(suite(python("OSError: https://bob:hunter2@host/ token=abc123"))))
    assert not re.search("hunter2|abc123", repr(entry))


ENDINGS = {
    "timeout": [
        "##[error]The job has exceeded the maximum execution time of 9 minutes.",
        "ERROR: Job failed: execution took longer than 1h0m0s seconds",
        "Build timed out (after 3 minutes). Marking the build as aborted.",
        "panic: test timed out after 10m0s",
        "##[error]Process completed with exit code 124.",
    ],
    "cancelled": ["##[error]The operation was canceled.", "Aborted by admin"],
    "infra": [
        "##[error]The hosted runner: x lost communication with the server.",
        "ERROR: Job failed (system failure): prepare environment",
        "OSError: [Errno 28] No space left on device",
        "fatal: unable to access 'x': Could not resolve host: example.invalid",
        "toomanyrequests: You have reached your pull rate limit.",
        "curl: (22) The requested URL returned error: 503",
    ],
    "memory": [
        "run.sh: line 3:  412 Killed                  python train.py",
        "g++: fatal error: Killed signal terminated program cc1plus",
        "ERROR: Job failed: exit code 137",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        "MemoryError",
    ],
    "signal": [
        "run.sh: line 3:  412 Segmentation fault      (core dumped) python a.py",
        "run.sh: line 3:  412 Aborted                 (core dumped) python a.py",
        "process didn't exit successfully: `a` (signal: 11, SIGSEGV: invalid memory reference)",
        "##[error]Process completed with exit code 139.",
    ],
    "build": [
        "a.c:3:1: error: unknown type name 'x'",
        "src/a.ts(3,5): error TS2322: Type 'string' is not assignable",
        "error[E0425]: cannot find value `x` in this scope",
        "[ERROR] /a/B.java:[3,5] cannot find symbol",
        "./main.go:5:2: undefined: x",
        "a.o: undefined reference to `x'",
        "ERROR: No matching distribution found for nothing",
    ],
    "test": [
        "--- FAIL: TestA (0.00s)",
        "test a::b ... FAILED",
        "FAIL: test_a (a.B)",
        "not ok 3 - a",
    ],
    "error": ["ModuleNotFoundError: No module named 'x'", "run.sh: line 1: tox: command not found"],
    "exit": ["##[error]Process completed with exit code 2."],
}


@pytest.mark.parametrize(("kind", "line"), [(k, e) for k, some in ENDINGS.items() for e in some])
def test_the_telling_line_of_a_job_that_ran_no_test(read, kind, line):
    script = "##[group]Run make\necho 'Segmentation fault'\nKilled\n##[endgroup]\n+ echo ENOSPC"
    text = f"{script}\n\n{line}\nCleaning up\n"
    text += "##[error]Process completed with exit code 1.\n" * (kind != "exit")
    stamped = "".join(f"2031-01-02T03:04:05.0000000Z {each}\n" for each in text.splitlines())
    summary = read(stamped).summary
    assert (summary.ending.kind, summary.ending.number, summary.is_complete) == (kind, 7, False)


def test_what_tests_print_is_no_ending_but_what_follows_them_is(read):
    noisy = "ERROR: retrying\n" + LOG.replace("===== short", "Segmentation fault\n===== short")
    assert (
        read(noisy + "##[error]Process completed with exit code 1.").summary.ending.kind == "test"
    )
    assert read(noisy + "a.c:3:1: error: unknown type").summary.ending.kind == "build"


def test_a_users_rule_comes_first():
    own = [endings.Rule("infra", re.compile("GPU fell off"), True)]
    lines = enumerate(["GPU fell off the bus", "RuntimeError: no device"], 1)
    assert endings.find_ending(lines, own, besides_tests=False).kind == "infra"
