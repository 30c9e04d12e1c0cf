"""What the pages say of a team's history, in a browser, on each kind of store."""

import json
import re
import time
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from histories import HOUR, name
from playwright.sync_api import expect
from records import BUG, FLAKE
from repositories import junit
from servers import served

from whyred.forge import ledger
from whyred.forge.bot.model import Command, Ticket
from whyred.reports.contents import Entry, Signature, Status

pytestmark = pytest.mark.browser
OTHER = Signature("ValueError", "no such price")
TOKEN = "r" * 16


@contextmanager
def visiting(page, project):
    """Yield a function that opens a page, and returns its text with single spaces."""

    def visit(path=None):
        assert path is None or page.goto(f"{client.base_url}{path}").ok
        return " ".join(page.locator("main").inner_text().split())

    with served(project) as client:
        visit.client = client
        yield visit


def follow(page, link):
    with page.expect_navigation():
        link.click()


def retried(test):
    return Entry(name(test), Status.FLAKY, 2, 2, True, (FLAKE,))


def test_changes_has_the_verdict_of_each_pull_requests_page(page, history):
    def ran(commit, one, two, **more):
        history.ran(commit, "unit 1/2", **one, **more)
        return two is None or history.ran(commit, "unit 2/2", **two, **more)

    for _ in range(3):
        ran(good := history.commit(), {"x": retried("x")}, {"y": None})
    ran(history.commit(), {"x": None}, {"y": BUG})
    pulls = {
        1: ("incomplete", good, {"x": None}, None),
        2: ("incomplete", good, {"x": None}, {}),
        3: ("flaky", good, {"x": None}, {"y": retried("y")}),
        4: ("failed", good, {"x": None}, {"y": FLAKE}),
        5: ("flaky", good, {"x": FLAKE}, {"y": None}),
        6: ("excused", None, {"x": None}, {"y": BUG}),
        7: ("passed", good, {"x": None}, {"y": None}),
    }
    old = history.commit("pull-7", good)
    for number, (_, base, *shards) in pulls.items():
        ran(history.commit(f"pull-{number}", base, f"Change {number}"), *shards, pr=number)
    ran(old, {"x": BUG}, {"y": None}, pr=7)
    with visiting(page, history.project) as visit:
        for number, (state, *_) in pulls.items():
            visit("pulls")
            row = page.locator("tr", has_text=f"#{number} Change {number}")
            listed = row.locator(".mark").get_attribute("title"), row.locator("small").inner_text()
            follow(page, row.get_by_role("link").first)
            assert listed[0] == page.locator(".banner .mark").get_attribute("title") == state
            assert listed[1] in page.locator(".banner h2").inner_text()


def test_a_trial_merge_is_triaged_though_the_server_lacks_it(page, repository, db, tmp_path):
    project, base = repository.project, repository.commit(test_a="def test_x(): 0\ndef test_y(): 0")
    repository.report("--job", "CI / unit", test_x=None, test_y=None)
    repository.git("switch", "-c", "change")
    head = repository.commit(test_a="def test_x(): 0")
    repository.git("switch", "main")
    repository.git("clone", "--no-local", ".", runner := str(tmp_path / "runner"))
    repository.git("-C", runner, "merge", "--no-ff", "origin/change", "-m", "Merge it")
    repository.git("-C", runner, "switch", "--detach")
    pull = {
        "number": 7,
        "title": "Überweisung by SEPA",
        "head": {"sha": head},
        "base": {"sha": base},
    }
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": pull}))
    (tmp_path / "runner/r.xml").write_text(junit(test_x="KeyError: 1"))
    variables = {"ACTIONS": "true", "REF": "refs/pull/7/merge", "WORKFLOW": "CI", "JOB": "unit"}
    variables |= {"SHA": repository.git("-C", runner, "rev-parse", "HEAD")}
    variables |= {"EVENT_PATH": tmp_path / "event.json", "HEAD_REF": "change", "BASE_REF": "main"}
    project.environment["WHYRED_UPLOAD_TOKEN"] = TOKEN
    with visiting(page, project) as visit:
        job = "env", "-C", runner, *(f"GITHUB_{key}={value}" for key, value in variables.items())
        done = project.run(
            *job, "whyred", "ingest", "r.xml", "--server", str(visit.client.base_url)
        )
        assert done.returncode == 0, done.stderr
        assert "Überweisung by SEPA #7 ✕ 1 new failure." in visit("pull/7")
        for text in ("7", "%237", "sepa+überweisung"):
            assert "#7 Überweisung by SEPA" in visit(f"search?q={text}")


def test_trunk_is_green_only_with_whole_results(page, history):
    def push(job="unit", **tests):
        return history.ran(history.commit(), job, **tests)

    history.commit(files={".github/workflows/ci.yml": "jobs: {unit: {}}"})
    with visiting(page, history.project) as visit:
        for x in (None, *[retried("x")] * 3):
            push(x=x)
        assert "Trunk is green" in visit("")
        push()
        assert "Trunk is undecided unit has no verdict. Its reports hold no test" in visit("")
        push(ending="infra")
        assert "Trunk is undecided" in visit("")
        for commit in history.commits(2):
            for attempt in range(1, 5):
                history.ran(commit, "unit", attempt, x=FLAKE)
        assert "test_x is flaky, and has not passed on the last two commits" in visit("")
        push(x=BUG)
        assert "Trunk is red" in visit("")
        renamed = history.commit(files={".github/workflows/ci.yml": "jobs: {tests: {}}"})
        history.ran(history.ran(renamed, "tests 1/2", x=None), "tests 2/2", y=None)
        assert re.search(r"Trunk is green .* unit did not pass on .* counts as removed", visit(""))
        for _ in range(2):
            push("tests 1/2", x=None)
            assert "Only 1 of its 2 shards have reported" in visit("")
        assert "1 of 12; 5 more were flaky, and 4 had no verdict" in visit("health")


def test_the_banner_pairs_each_error_with_its_commits(page, history):
    history.ran(history.commit(), x=None, y=None)
    first, guilty, last = history.commits(3)
    history.ran(last, x=BUG, y=None)
    with visiting(page, history.project) as visit:
        assert f"one of the 3 commits from {first[:8]} to {last[:8]}" in visit("")
        change = {"commit": guilty, "lines": ["shop/cart.py:14"], "undo": "-total = 0\n"}
        history.diagnosed("x", last, "change", change=change)
        assert f"has failed since {guilty[:8]}" in visit("")
        assert "shop/cart.py:14" in visit(f"commit/{guilty}") and "It broke trunk" in visit()
        second = history.ran(history.commit(), x=None, y=OTHER)
        history.ran(history.commit(), x=None, y=OTHER)
        visit("")
        banner = page.locator("#standing").inner_text()
        assert f"since {second[:8]}" in banner and str(OTHER) in banner and str(BUG) not in banner
        follow(page, page.locator("td.failed a").first)
        assert "Trunk is still red here" in page.locator(".banner.bad").inner_text()


def test_the_slow_list_and_the_plots(page, history):
    history.now -= 70 * 24 * HOUR
    history.ran(history.commit(), "ended", z=500)
    history.now, history.step = time.time() - 400 * HOUR, 1
    commits = history.commits(320)
    for n, commit in enumerate(commits):
        history.now += HOUR * (30 if n == 1 else 1)
        history.ran(commit, "test (20)", x=10 + n % 3 / 10 if n < 10 else 40, y=2)
    history.ran(commits[-1], "test (18)", x=40, y=100)
    history.ran(history.commit("pull-1"), "test (20)", pr=1, x=45, z=900)
    with visiting(page, history.project) as visit:
        assert "test_y test (18) 100.0 s" in visit("tests/slow") and "test_z" not in visit()
        text = visit(f"test?id={name('x')}&days=30")
        assert f"In test (20) it got slower, from 10.1 s to 40.0 s, at {commits[10][:8]}" in text
        assert "120 earlier runs" in text and page.locator(".plot .step").count() == 1
        points = page.locator(".plot .c1 a")
        assert points.count() == 320
        assert re.match(rf"10.0 s on {commits[0][:8]}, \d{{4}}-", points.first.text_content())
        left, near, nearer = (points.nth(n).bounding_box()["x"] for n in range(3))
        assert near - left > 10 * (nearer - near) > 0
        colours = page.locator(".plot g").evaluate_all(
            "all => all.map(g => getComputedStyle(g).color)"
        )
        assert len(set(colours)) == 3


def test_every_list_is_paged_and_sorted(page, history):
    costly = {
        f"n{n}": Entry(name(f"n{n}"), Status.FLAKY, 100, 2, True, (FLAKE,)) for n in range(105)
    }
    first = history.ran(history.commit(), **costly, often=retried("often"), x=BUG)
    for _ in range(3):
        history.ran(history.commit(), **dict.fromkeys(costly), often=retried("often"), x=BUG)
    last = history.commit()
    for attempt in range(1, 211):
        history.ran(last, "again", attempt, x=BUG)
    for number in range(1, 36):
        history.ran(f"push-{number}", pr=number, x=None)
    mass = history.ran(history.commit(), **dict.fromkeys(costly, OTHER), x=BUG, often=None)
    with visiting(page, history.project) as visit:
        assert "1 to 100 of 106 tests" in visit("tests")
        assert "on another page: test_a.py::test_often fails 80%" in visit()
        follow(page, page.get_by_role("link", name="failure rate"))
        assert "test_often" in page.locator("tbody tr").first.inner_text()
        follow(page, page.get_by_role("link", name="Next").first)
        assert "101 to 106 of 106" in visit() and "sort=rate" in page.url
        assert "1 to 30 of 35 changes" in visit("pulls") and "#1 " in visit("pulls?page=2")
        assert "101 to 105 of 105 tests" in visit("search?q=test_n&page=3")
        assert f"{BUG} 215 {first[:8]}" in visit(f"test?id={name('x')}")
        assert "1 to 50 of 106 failures" in visit(f"commit/{mass}")
        follow(page, page.get_by_role("link", name="105 failures"))
        assert "1 to 50 of 105 failures" in visit() and str(BUG) not in visit()


def test_search_takes_errors_as_people_paste_them(page, project, db):
    long = "The reply lacks " + ", ".join(f"field_{n}" for n in range(80))
    source = f"""
        import sqlite3
        def test_Überweisung(): sqlite3.connect(":memory:").execute("select * from users")
        class TestRefunds:
            def test_partial(self): raise ValueError("it is invalid\\nthe total is negative")
            def test_long(self): raise ValueError({long!r})
        """
    project.write(test_a=source)
    project.run(project.python, "-m", "pytest", "--junitxml=r.xml")
    assert project.run("whyred", "ingest", "r.xml", "--commit", "c").returncode == 0
    pasted = {
        "sqlite3.OperationalError: no such table: users": "test_Überweisung",
        "E       sqlite3.OperationalError: no such table: users": "test_Überweisung",
        "E       the total is negative": "test_partial",
        "E       ValueError: it is invalid\nE       the total is negative": "test_partial",
        f"ValueError: {long}": "test_long",
        "überweisung": "test_Überweisung",
        "FAILED test_a.py::TestRefunds::test_long": "test_long",
        "partial refunds": "test_partial",
    }
    with visiting(page, project) as visit:
        for text, test in pasted.items():
            visit("search")
            page.get_by_role("searchbox").focus()
            page.keyboard.insert_text(text)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            [found] = page.locator("main table a[href*='test?id']").all_inner_texts()
            assert found.endswith(test), text


def test_a_first_local_trial_leads_somewhere(page, repository, db, tmp_path):
    project, patch = repository.project, "--- a/x.py\r\n+++ b/x.py\n@@ -1 +1 @@\n-a\r\n+b\r\n"
    found = {"test": name("x"), "cause": "polluted", "confirmed": True, "culprits": [name("leak")]}
    hunt = {"findings": [found | {"fixed": True}], "fix": {"diff": patch, "verified": True}}
    project.write({"hunt.json": json.dumps(hunt), "later.json": json.dumps(found)})
    repository.json("ingest", "hunt.json")
    repository.json("ingest", "later.json")
    with visiting(page, project) as visit:
        assert "empty" not in visit("tests")
        follow(page, page.get_by_role("link", name="the diagnoses of 1 test"))
        assert "has a patch" in visit()
        follow(page, page.get_by_role("link", name="test_x"))
        for has_clipboard in (True, False):
            page.evaluate("read = navigator.clipboard.readText.bind(navigator.clipboard); 0")
            page.evaluate("navigator.clipboard.writeText('')")
            if not has_clipboard:
                page.evaluate("navigator.clipboard.writeText = undefined")
            page.get_by_role("button").last.evaluate("button => button.textContent = 'Copy'")
            page.get_by_role("button", name="Copy").click()
            expect(page.get_by_role("button", name="Copied")).to_be_visible()
            assert page.evaluate("read()") == patch
        follow(page, page.get_by_role("link", name="test_leak"))
        assert "Diagnoses that name it test_a.py::test_x" in visit()

        repository.report(test_x=None)
        repository.git("update-ref", "refs/remotes/origin/main", "HEAD")
        repository.commit()
        repository.report(test_x=None)
        project.write({".gitignore": "*.xml"})
        repository.report(test_x="KeyError: 1")
        for path in ("", "pulls"):
            assert "not on trunk" in visit(path) and "with uncommitted edits" in visit()
        follow(page, page.locator("tr", has_text="uncommitted").get_by_role("link").first)
        assert "1 new failure" in visit()


def test_the_quarantine_page(page, history):
    entries = {
        "x": 'replay = "{}"',
        "y": 'expires = 2020-01-01\nskip = true\nplatforms = ["macos"]',
    }
    text = "".join(
        f'[[test]]\nid = "{name(t)}"\nreason = "r"\n{more}\n' for t, more in entries.items()
    )
    settings = "[quarantine]\nrelease-rate = 0.5"
    history.project.write({"whyred-quarantine.toml": text, "whyred.toml": settings})
    for commit in history.commits(8):
        history.ran(commit, x=None)
    with visiting(page, history.project) as visit:
        page.set_viewport_size({"width": 360, "height": 700})
        shown = visit("tests/quarantine")
        for text in (
            "5 of 5 passes",
            "replay holds it",
            "skipped",
            "Only on macos",
            "expired on 2020",
        ):
            assert text in shown
        assert page.locator("td").first.bounding_box()["width"] > 300
        history.project.write({"whyred-quarantine.toml": f'[[test]]\nid = "{name("x")}"'})
        for path in ("", "pulls", f"commit/{commit}", f"test?id={name('x')}", "tests", "health"):
            assert "missing required field `reason`" in visit(path)


def test_signing_in_and_out(page, history):
    history.ran(history.commit(), x=None)
    history.project.environment["WHYRED_READ_TOKEN"] = TOKEN
    with served(history.project) as client:
        page.goto(address := f"{client.base_url}search?q=test_x")
        for token, answer in (("wrong", "not the server's token"), (TOKEN, "test_a.py")):
            page.get_by_label("WHYRED_READ_TOKEN").fill(token)
            follow(page, page.get_by_role("button", name="Sign in"))
            assert answer in page.locator("main").inner_text() and page.url == address
        [cookie] = page.context.cookies()
        assert cookie["httpOnly"] and TOKEN not in cookie["value"]
        follow(page, page.get_by_role("button", name="Sign out"))
        page.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})  # As if it had kept it
        assert page.goto(address).status == 401
        assert client.get("api/trunk", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
        assert client.get("", auth=("me", TOKEN)).is_success
        later = f"{cookie['name']}=9{cookie['value']}"
        refused = client.get("api/trunk", headers={"Cookie": later})
        assert (refused.status_code, refused.headers["www-authenticate"][:5]) == (401, "Basic")


def test_a_wide_grid(page, history):
    legs = [f"{system}, 3.{n}" for system in ("macos", "ubuntu", "windows") for n in range(10, 14)]
    commit = history.commit()
    for leg in legs:
        history.ran(commit, f"Continuous integration / test ({leg})", x=None)
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 700})
    with visiting(page, history.project) as visit:
        assert "Continuous integration / test (…)" in visit("")
        assert page.locator("th.job").all_inner_texts() == legs
        assert (
            page.locator(".legend").bounding_box()["y"] < page.locator(".grid").bounding_box()["y"]
        )
        page.evaluate("document.querySelector('#grid .card').scrollLeft = 60")
        page.get_by_label("Only these jobs").fill("sola")
        history.ran(history.commit(), f"Continuous integration / test ({legs[0]})", x=BUG)
        page.clock.fast_forward(61_000)
        expect(page.locator("h1")).to_have_text("Trunk is red")
        assert page.evaluate("document.querySelector('#grid .card').scrollLeft") == 60
        page.keyboard.type("ris")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "No job has “solaris” in its name" in visit()
        for path in (f"commit/{commit}", f"test?id={quote(name('x'))}"):
            visit(path)
            assert page.locator("tbody th").first.bounding_box()["width"] > 300
            assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_causes_batches_reverts_and_fixes(page, history):
    base = history.ran(history.commit(), **dict.fromkeys("wxyz"))
    head = history.ran(history.commit("pull-1"), pr=1, w=BUG, x=BUG, y=OTHER, z=FLAKE)
    change = {"commit": head, "lines": ["shop/cart.py:14"], "undo": "-total = 0\n"}
    history.diagnosed("w", head, "change", change=change, also=[name("x")])
    package = {"name": "httpx", "fails": "0.28.0", "passes": "0.27.2"}
    history.diagnosed("y", head, "dependency", factors=[package])
    history.diagnosed("z", base, "clock")  # This is not about the change's new failure.
    batch = history.commit("queue")
    for number, state in {
        2: {"candidate": base},
        3: {"candidate": batch},
        4: {"awaits_approval": True},
    }.items():
        ticket = Ticket(
            number, number, "ann", Command("merge"), history.now, target="main", **state
        )
        ledger.TICKETS.put(history.store, number, ticket, history.now, number, is_open=True)
    history.pull(5, 'Revert "Round VAT"', "a" * 40, "whyred/revert-of-1")
    history.pull(6, "Fix the flaky test_x", "b" * 40, "whyred/fix-1")
    history.pull(7, 'Revert "Wrap"', "c" * 40, "whyred/revert-of-2", "merged", "d" * 40)
    with visiting(page, history.project) as visit:
        for path in ("pull/1", f"commit/{head}"):
            shown = visit(path)
            assert "Lines shop/cart.py:14 Undo -total = 0" in shown and "explains 2 tests" in shown
            assert "Package httpx: fails with 0.28.0, passes with 0.27.2" in shown
            assert page.locator(".tag.cause").all_inner_texts() == ["change", "dependency"]
        shown = visit("pulls")
        assert f"A batch of #2, #3 for main is being tested as {batch[:8]}" in shown
        assert "waits for approval" in shown and "Wrap" not in shown
        assert 'revert #5 Revert "Round VAT"' in shown and "fix #6 Fix the flaky" in shown
        assert "A revert is open: #5" in visit("") and "1 unasked" in visit("health")
