"""The dashboard blames only what the history shows, also while its clone is behind."""

import time

import pytest
from histories import name
from msgspec import to_builtins
from msgspec.structs import replace
from records import BUG

from whyred.ci.history.bot_log import COMMITS
from whyred.ci.trends.workflow import HistoryScope
from whyred.core.settings import read_settings
from whyred.frontends.web import html
from whyred.frontends.web.overview import health, trunk
from whyred.frontends.web.overview.commit import commit
from whyred.frontends.web.overview.dashboard import Dashboard
from whyred.frontends.web.overview.paging import Pager
from whyred.reports.contents import CommitFacts, Entry, Signature, Status

OTHER = Signature("ValueError", "no such price")
pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def see(history, db):
    dashboard = Dashboard(
        lambda: HistoryScope(history.path, replace(read_settings(history.path), db=db))
    )

    def see(make, *arguments):
        with dashboard.view() as view:
            return make(view, *arguments)

    return see


def blame(history, at, guilty):
    failure = {"exception": BUG.exception, "message": BUG.message}
    history.diagnosed("x", at, "change", change={"commit": guilty}, failure=failure)


def test_a_diagnosis_explains_only_its_own_breakage(history, see):
    def push(one, two=None):
        return history.ran(history.ran(history.commit(), "linux", x=one), "windows", x=two)

    _, first, still, _, second = push(None), push(BUG), push(BUG, OTHER), push(None), push(BUG)
    blame(history, still, first)
    shown = {c: see(commit, c, Pager()) for c in (first, still, second)}
    assert [len(page["causes"]) for page in shown.values()] == [1, 1, 0]
    assert {f["job"]: f["diagnosed"] for f in shown[still]["triage"]["failures"]} == {
        "linux": True,
        "windows": False,
    }
    assert [(each.since, each.cause) for each in see(trunk.trunk)["broken"]] == [(second, None)]
    then = see(trunk.trunk, still)["broken"]
    assert [(each.job, each.guilty) for each in then] == [("linux", first), ("windows", None)]


def test_commits_that_git_lacks_follow_their_bases(history, see):
    def ran(own, base, error):
        COMMITS.put(history.store, own, CommitFacts(own, base), history.now)
        return history.ran(own, x=error)

    tip, (red, fix, skipped, last) = history.commit(), (each * 40 for each in "abcd")
    ran(fix, red, None)
    ran(red, tip, BUG)
    history.ran(tip, x=None)
    page = see(trunk.trunk)
    assert ([row["commit"] for row in page["commits"]], page["state"]) == ([fix, red, tip], "green")
    ran(last, skipped, BUG)
    page = see(trunk.trunk)
    assert [(each.good, each.is_exact) for each in page["broken"]] == [(fix, False)]
    assert b"since a commit after" in html.page("trunk", **to_builtins(page), query={})


def test_a_nightly_job_stays_red_beyond_the_page(history, see):
    for n, each in enumerate(history.commits(120)):
        history.ran(each, x=None)
        if n in (0, 30, 65):
            history.ran(each, "nightly", y=BUG if n else None)
    assert [each.job for each in see(trunk.trunk)["broken"]] == ["nightly"]


def test_the_quarantine_is_trunks_and_does_not_rewrite_its_past(history, see):
    old = history.ran(history.commit(), x=BUG)
    since = time.strftime("%F", time.gmtime(time.time() - 86400))
    entry = f'[[test]]\nid = "{name("x")}"\nreason = "r"\nsince = {since}'
    tip = history.commit(files={"whyred-quarantine.toml": entry})
    history.git("update-ref", "refs/remotes/origin/main", tip)
    history.git("update-ref", "refs/heads/main", old)  # It has been fetched, but not pulled.
    history.ran(tip, at=time.time(), x=BUG)
    assert [row["state"] for row in see(trunk.trunk)["commits"]] == ["excused", "failed"]
    assert see(health.health)["commits"]["red"] == 1


def test_a_mass_failure_keeps_the_known_flakes_apart(history, see, monkeypatch):
    monkeypatch.setattr("whyred.ci.triage.gathering.MOST_FOLLOWED", 1)
    for _ in range(3):
        history.ran(
            history.commit(),
            "",
            x=None,
            y=None,
            z=Entry(name("z"), Status.FLAKY, signatures=(OTHER,)),
        )
    history.ran(history.commit(), "", x=BUG, y=BUG, z=None)
    last = history.ran(history.commit(), "", x=BUG, y=BUG, z=OTHER)
    classes = [each["class"] for each in see(commit, last, Pager())["triage"]["failures"]]
    assert classes == ["broken-trunk", "broken-trunk", "flaky"]
