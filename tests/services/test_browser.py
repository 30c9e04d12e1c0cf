"""The pages, in headless Chromium."""

import json
import shutil
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import pytest
from playwright.sync_api import expect
from projects import TOP
from servers import served

from whyred.frontends import demo

pytestmark = pytest.mark.browser
HOSTILE = "<script>window.ran=1</script>\"'><img src=x>"
LISTS = "", "pulls", "tests", "tests/slow", "tests/quarantine", "tests/diagnosed", "health"


@pytest.fixture
def url(project):
    with served(project, "--demo") as client:
        yield str(client.base_url)
    assert not list(project.temporary.iterdir())


def assert_is_text(page):
    assert page.locator("script").count() == 1 and not page.locator("img").count()
    assert page.evaluate("window.ran") is None


def test_from_the_grid_to_a_diagnosis(page, url):
    loaded = []
    page.on("request", lambda request: loaded.append(request.resource_type))
    page.goto(url)
    expect(page.get_by_role("heading", name="Trunk is red")).to_be_visible()
    page.get_by_role("link", name="flaky: linux 3.13").first.click()
    page.get_by_role("link", name="an earlier test leaves state behind").click()
    for text in ("shop.prices.CONFIG['currency']", "shop/prices.py:5", "+@mock.patch.dict"):
        expect(page.locator("#diagnosis dl")).to_contain_text(text)
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("pytest tests/test_inv")
    assert set(loaded) == {"document"}


def test_by_keyboard_in_the_dark_and_on_a_phone(page, url):
    page.goto(url)
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):  # Past the header, to the broken test
        page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text("test_partial_refund")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (*LISTS, "pull/212", "search?q=refund", page.url.removeprefix(url)):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(url)
    marks = page.locator(".legend .mark").all_inner_texts()
    assert len(marks) == len(set(marks)) > 5
    page.goto(f"{url}pull/215")
    expect(page.locator("main")).to_contain_text("Number 2 in the merge queue")


def test_a_test_named_script_stays_text(page, repository):
    test, project = f"test_a.py::test_x[{HOSTILE}]", repository.project
    found = {"test": test, "cause": HOSTILE, "confirmed": True, "culprits": [HOSTILE]}
    found |= {"state": [{"name": HOSTILE}], "replay": HOSTILE, "fix": {"diff": HOSTILE}}

    def report(has_failed, *flags):
        case = f'<testcase classname="test_a" time="2" name={quoteattr(f"test_x[{HOSTILE}]")}>'
        failure = f"<failure message={quoteattr(HOSTILE)}/>" if has_failed else ""
        project.write({"r.xml": f"<testsuite>{case}{failure}</testcase></testsuite>"})
        repository.json("ingest", "r.xml", "found.json", "--job", HOSTILE, *flags)

    project.write({"found.json": json.dumps(found)}, test_a="def test_x(): pass")
    repository.commit()
    report(True)
    report(False, "--attempt", "2")
    repository.git("commit", "--allow-empty", "-m", HOSTILE)
    report(True, "--job", f"{HOSTILE} too")
    report(True, "--commit", HOSTILE, "--branch", HOSTILE, "--pr", "4")
    repository.json("quarantine", "add", test, "--reason", HOSTILE, "--platform", "macos")
    named = [f"{each}{quote(HOSTILE, safe='')}" for each in ("commit/", "search?q=", "?branch=")]
    with served(project) as client:
        for path in (*LISTS, *named, "pull/4", f"test?id={quote(test)}"):
            assert page.goto(f"{client.base_url}{path}").ok
            assert_is_text(page)
            assert path == "health" or HOSTILE in page.locator("main").inner_text(), path
        assert "<script>window" not in client.get("test", params={"id": HOSTILE}).text


@pytest.mark.parametrize("verb", ["diagnose", "hunt"])
def test_a_report_is_one_page(page, project, verb):
    project.plant(victim=f"assert not state.seen, {HOSTILE!r}")
    victim = ["test_z.py::test_victim"] if verb == "diagnose" else []
    project.whyred(verb, *victim, "--fix", "--html", "out/report.html")
    assert [each.name for each in (project.path / "out").iterdir()] == ["report.html"]
    page.goto((project.path / "out/report.html").as_uri())
    assert_is_text(page)
    for text in ("test_b.py::test_culprit", "state.seen", "verified", HOSTILE):
        assert text in page.locator("main").inner_text()
    assert project.whyred(verb, *victim, "--html", "state.py/x.html").returncode == 2


def test_the_demos_diagnosis_is_that_of_the_example(project):
    shutil.copytree(TOP / "examples/shop", project.path, dirs_exist_ok=True)
    kept = json.loads(Path(demo.__file__).with_name("diagnosis.json").read_text())
    found = project.diagnose("--from", "ci.log", "--fix", test=None)
    assert all(found[key] == kept[key] for key in ("test", "cause", "culprits", "state", "fix"))
