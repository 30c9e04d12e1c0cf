"""The JSON reports of Jest and Vitest."""

import io

import pytest
from jest_reports import ERROR, FILE, case, file, of_jest, of_vitest

from whyred.core.errors import UsageError
from whyred.reports import jest, sources
from whyred.reports.contents import Signature, Status
from whyred.reports.naming import Namer

SIGNATURE = Signature("TypeError", "no reply", "cart.test.js")


@pytest.fixture
def read(tmp_path):
    def read(text, name="report.json", encoding="utf-8"):
        source = sources.InputFile(name, lambda: io.BytesIO(text.encode(encoding)))
        contents = sources.read_contents(source, Namer(tmp_path), ())
        return contents.summary, [entry for batch in contents.unpacked() for entry in batch]

    return read


@pytest.mark.parametrize(
    ("write", "test", "status", "tries", "signatures"),
    [
        (of_jest, case(invocations=1), Status.PASSED, 1, ()),
        (of_jest, case("pending", duration=None), Status.SKIPPED, 0, ()),
        (of_jest, case(invocations=3, retryReasons=[ERROR] * 2), Status.FLAKY, 3, (SIGNATURE,)),
        (of_jest, case(invocations=2, retryReasons=[]), Status.FLAKY, 2, (Signature(),)),
        (of_jest, case("failed", errors=[ERROR], invocations=3), Status.FAILED, 3, (SIGNATURE,)),
        (of_vitest, case(), Status.PASSED, 1, ()),
        (of_vitest, case("todo"), Status.SKIPPED, 0, ()),
        (of_vitest, case(errors=[ERROR]), Status.FLAKY, 2, (SIGNATURE,)),
        (of_vitest, case("failed", errors=[ERROR]), Status.FAILED, 1, (SIGNATURE,)),
        (of_vitest, case("failed", errors=[ERROR] * 3), Status.FAILED, 3, (SIGNATURE,)),
    ],
)
def test_retries(read, write, test, status, tries, signatures):
    summary, (entry,) = read(write(file(test)))
    assert (entry.status, entry.tries, entry.signatures) == (status, tries, signatures)
    assert summary.counts.cases == 1 and not summary.gap


def test_soft_assertions_are_one_try_and_namesakes_are_no_retry(read):
    soft = case("failed", errors=[ERROR, "AssertionError: expected 1 to be 2"])
    _, entries = read(of_vitest(file(soft, case())))
    assert [(e.status, e.tries) for e in entries] == [(Status.FAILED, 1), (Status.PASSED, 1)]


JEST_XML = """<testsuites name="jest tests"><testsuite name="cart">
<testcase classname="cart total adds" name="cart total adds"/>
<testcase classname=" alone" name=" alone"/>
<testcase classname="Test suite failed to run" name="src/bad.test.js"><error/></testcase>
</testsuite></testsuites>"""
VITEST_XML = """<testsuites name="vitest tests"><testsuite name="src/cart.test.js" hostname="vm7">
<testcase classname="src/cart.test.js" name="cart &gt; total &gt; adds"/>
<testcase classname="src/cart.test.js" name="alone"/>
</testsuite><testsuite name="src/bad.test.js" hostname="vm7">
<testcase classname="src/bad.test.js" name="src/bad.test.js"><failure/></testcase>
</testsuite></testsuites>"""


@pytest.mark.parametrize(("write", "xml"), [(of_jest, JEST_XML), (of_vitest, VITEST_XML)])
def test_a_test_has_the_name_that_the_runners_xml_gives_it(read, write, xml):
    broken = file(name=FILE.replace("cart", "bad"), message="Cannot find module 'x'")
    _, entries = read(write(file(case(), case(title="alone", blocks=())), broken))
    _, expected = read(xml, "junit.xml")
    assert [(e.test, e.status) for e in entries] == [(e.test, e.status) for e in expected]


def test_playwrights_host_is_still_its_browser(read):
    _, entries = read(VITEST_XML.replace('name="vitest tests"', 'id="" name="e2e"'), "junit.xml")
    assert entries[1].test == "src/cart.test.js::alone [vm7]"


@pytest.mark.parametrize(
    ("path", "marker", "expected"),
    [
        ("/builds/7/web/src/a.test.js", "web/package.json", "src/a.test.js"),
        ("C:\\ci\\web\\src\\a.test.js", "web/vitest.config.ts", "src/a.test.js"),
        ("/builds/7/web/src/a.test.js", "vitest.config.ts", "web/src/a.test.js"),
        ("D:\\a\\shop\\shop\\new.test.js", "package.json", "new.test.js"),
    ],
)
def test_a_path_of_another_machine_is_taken_from_the_runners_root(project, path, marker, expected):
    project.write({"web/src/a.test.js": "", marker: ""})
    assert Namer(project.path).from_javascript(path) == expected


def test_a_file_that_fails_outside_its_tests_is_a_failure(read):
    advice = "  \u25cf Test suite failed to run\n\n    Jest met a token.\n\n    Details:\n\n    "
    summary, (entry,) = read(of_jest(file({"status": "error"}, message=f"{advice}SyntaxError: x")))
    assert str(entry.signatures[0]) == "SyntaxError: x" and summary.counts.failed == 1
    failed, told = case("failed", errors=[ERROR]), "  \u25cf cart\n\n    no reply\n\n"
    assert read(of_jest(file(failed, message=told)))[0].counts.failed == 1
    hook = "  \u25cf Test suite failed to run\n\n    closed twice"
    assert read(of_jest(file(failed, message=told + hook)))[0].counts.failed == 2
    assert read(of_vitest(file(case("skipped"), failed=True)))[0].counts.failed == 1


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        (of_jest(file(case()), wasInterrupted=True), "interrupted"),
        (of_jest(file(case()), numTotalTestSuites=2), "stopped"),
        (of_vitest(file(case("failed"), case("pending"))), "stopped"),
        (of_jest(file(case()), success=False), "no test"),
        (of_vitest(file(case("failed")), numFailedTestSuites=4), "no test"),
    ],
)
def test_a_report_that_may_lack_a_failure(read, text, gap):
    assert gap in read(text)[0].gap


def test_the_blocks_around_a_failed_test_hide_nothing(read):
    assert not read(of_vitest(file(case("failed")), numFailedTestSuites=3))[0].gap


def test_however_it_was_saved(read):
    text = of_jest(file(case(title="\ud83d caf\u00e9")))
    assert read(text)[1][0].test == "cart total \\ud83d caf\u00e9"
    assert read(text, encoding="utf-16") == read(f"\n> shop@1 test\n> jest\n\n{text}") == read(text)
    assert read(text, "standard input")[1] == read(text)[1]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (of_jest(file(case()))[:-20], "line 2"),
        (of_jest(file(case("lost"))), r"assertionResults\[0\].status"),
        (of_jest(file(case())) * 2, "Extra data"),
        (of_jest(file() | {"status": "Failed"}), r"testResults\[0\].status"),
    ],
)
def test_a_damaged_report_is_refused(read, text, told):
    with pytest.raises(UsageError, match=told) as caught:
        read(text)
    assert not isinstance(caught.value, sources.NoReport)


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(jest, "LARGEST", 2**20)
    with pytest.raises(UsageError, match="limit of 1 MiB"):
        read(of_jest(file(case())) + " " * 2**20)
