"""On random histories, every page gives the verdict that `whyred triage` gives."""

import json
import time
from collections import Counter
from random import Random

import pytest
from histories import name
from msgspec.structs import replace
from records import BUG, FLAKE

from whyred.ci.history import jobs
from whyred.ci.history.writing import prune
from whyred.ci.trends.workflow import HistoryScope
from whyred.ci.triage import render
from whyred.ci.triage.workflow import triage
from whyred.core.origin.model import Origin
from whyred.core.settings import read_settings
from whyred.frontends.web.overview import changes, health, trunk
from whyred.frontends.web.overview.commit import commit as commit_page
from whyred.frontends.web.overview.dashboard import Dashboard
from whyred.frontends.web.overview.paging import Pager
from whyred.reports.contents import Entry, Status

JOBS = {"unit 1/2": "ab", "unit 2/2": "cd", "db": "ae"}
QUARANTINE = f'[[test]]\nid = "{name("b")}"\nreason = "flaky"'


class Team:
    """It pushes, breaks and mends trunk, and its CI is late, flaky and loses reports."""

    def __init__(self, history, seed):
        self.history, self.random = history, Random(seed)
        self.trunk, self.heads, self.broken, self.late = [], {}, set(), []

    def act(self):
        history, random, roll = self.history, self.random, self.random.random()
        if roll < 0.55 or not self.trunk:
            self.broken ^= {random.choice("ace")} if random.random() < 0.3 else set()
            self.trunk += history.commits(random.choice([1, 1, 1, 3]))
            self.test(self.trunk[-1], self.broken)
        elif roll < 0.85:
            number, base = random.randint(1, 4), random.choice(self.trunk[-4:])
            self.heads[number] = history.commit(f"pull-{number}", base, f"Change {number}")
            self.test(self.heads[number], self.broken | {random.choice("acxyz")}, number)
        elif roll < 0.95 and self.late:
            arguments, options = self.late.pop(0)
            history.ran(*arguments, **options)
        else:
            history.project.write({"whyred-quarantine.toml": random.choice(["", QUARANTINE])})

    def test(self, commit, broken, pr=None):
        for n, (job, tests) in enumerate(JOBS.items()):
            roll, results = self.random.random(), {t: self.result(t, broken) for t in tests}
            if roll < 0.1 and n:
                self.late.append(((commit, job), results | {"pr": pr}))
            elif roll < 0.18:
                ending = self.random.choice([None, "infra", "cancelled", "build"])
                self.history.ran(commit, job, pr=pr, ending=ending)
            else:
                self.history.ran(commit, job, pr=pr, **results)
            if FLAKE in results.values() and roll > 0.6:
                self.history.ran(
                    commit, job, 2, pr=pr, **{t: self.result(t, broken) for t in tests}
                )

    def result(self, test, broken):
        roll = self.random.random() if test in "bd" else 1
        retried = Entry(name(test), Status.FLAKY, 1, 2, True, (FLAKE,))
        return BUG if test in broken else FLAKE if roll < 0.25 else retried if roll < 0.4 else None


def expected_state(answer, job, is_on_trunk):
    """Restate the manual's rule, from nothing but triage's JSON."""
    own, retried = (
        [f for f in answer[key] if job in (None, jobs.whole(f["job"]))]
        for key in ("failures", "retried")
    )
    classes = {
        "missing" if f["class"] == "unknown" and not (f["test"] or f["error"]) else f["class"]
        for f in own
    }
    if classes & {"new", "unknown", *(["broken-trunk"] if is_on_trunk else [])}:
        return "failed"
    for kind, state in {"infra": "infra", "missing": "unknown", "cancelled": "cancelled"}.items():
        if kind in classes:
            return state
    return "flaky" if "flaky" in classes or retried else "excused" if classes else "passed"


def assert_pages_agree(team, dashboard):
    scope, seen = dashboard.scope(), Counter()
    with dashboard.view() as view:
        grid, listed = trunk.trunk(view), changes.pulls(view, Pager())["changes"]
        colours = health.health(view)["commits"]
        rows = [row for row in grid["commits"] if row["state"]]
        assert {row["pull_request"]: row["commit"] for row in listed} == team.heads
        for row in (*rows, *listed):
            done = triage(scope.project, scope.settings, Origin(row["commit"]), None)
            answer, is_on_trunk = render.as_document(done), row in rows
            page = commit_page(view, row["commit"], Pager())
            assert page["triage"]["blocks"] == answer["blocks"] == row.get("blocks", done.blocks)
            assert rulings(page["triage"]) == rulings(answer)
            assert page["state"] == row["state"] == expected_state(answer, None, is_on_trunk)
            for job, cell in row.get("jobs", {}).items():
                assert cell["state"] == expected_state(answer, job, is_on_trunk)
            if not is_on_trunk:
                head = changes.pull(view, row["pull_request"], Pager())["head"]
                assert (head["commit"], head["state"]) == (row["commit"], row["state"])
                assert head["headline"] == row["headline"] == render.headline(done)
            seen[is_on_trunk, row["state"]] += 1
    assert (colours["red"], colours["flaky"]) == (seen[True, "failed"], seen[True, "flaky"])
    assert colours["green"] == seen[True, "passed"] + seen[True, "excused"]
    assert sum(colours.values()) == len(rows)
    allowed = {
        "failed": ["red"],
        "passed": ["green"],
        "excused": ["green"],
        "flaky": ["green", "undecided"],
    }
    assert grid["state"] in allowed.get(rows[0]["state"], ["red", "undecided"])
    return seen


def rulings(answer):
    keys = "test", "job", "class", "evidence"
    return [[each[key] for key in keys] for each in (*answer["failures"], *answer["retried"])]


@pytest.mark.parametrize("seed", range(2))
def test_every_page_agrees_with_triage_while_the_history_grows(history, db, seed):
    settings = replace(read_settings(history.path), db=db)
    team = Team(history, f"{seed} {history.store.is_sqlite}")
    dashboard = Dashboard(lambda: HistoryScope(history.path, settings))
    for _ in range(2):
        for _ in range(14):
            team.act()
            with dashboard.view() as view:  # What it keeps of each state must not outlive it.
                trunk.trunk(view), changes.pulls(view, Pager())
        seen = assert_pages_agree(team, dashboard)
    assert len(seen) >= 4
    command = "whyred", "triage", "--json", "--commit", team.trunk[-1]
    with dashboard.view() as view:
        shown = commit_page(view, team.trunk[-1], Pager())["triage"]
    assert rulings(json.loads(history.project.run(*command).stdout)) == rulings(shown)
    prune(history.store, time.time())
    with dashboard.view() as view:
        assert trunk.trunk(view)["empty"]
