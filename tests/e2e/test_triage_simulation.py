"""Triage on a simulated repository. It starts no process, but takes half a minute."""

import random
from collections import Counter

import pytest
from records import BUG, POLICY, ran

from whyred.ci.triage.model import ChangeFacts, Lineage, Push, RecentJobs
from whyred.ci.triage.rules.classify import triage
from whyred.reports.contents import Signature


class Simulation:
    """300 commits on trunk in three shards, with breakages, flakes and pull requests."""

    def __init__(self, seed, retrying=0.7):
        self.random = random.Random(seed)
        self.tests = [f"t{n}" for n in range(60)]
        self.rates = {test: self.random.uniform(0.02, 0.3) for test in self.tests[:8]}
        self.line, self.broken, self.records = [], [], []
        broken = {}
        for n in range(300):
            broken = {test: how for test, how in broken.items() if self.random.random() > 0.2}
            if self.random.random() < 0.15:
                broken[self.random.choice(self.tests)] = self.bug()
            self.line.append(f"c{n}")
            self.broken.append(broken)
            if self.random.random() < 0.85:
                self.records += self.run(
                    f"c{n}", n, broken, retries=self.random.random() < retrying
                )

    def bug(self):
        """Of so few kinds that a regression often looks like an earlier one."""
        return Signature("AssertionError", f"assert {self.random.randrange(4)} == 9")

    def run(self, commit, day, broken, retries):
        tests = self.random.sample(self.tests, len(self.tests))
        for shard in range(3):
            for attempt in range(1, 2 + retries):
                results = {test: broken.get(test) or self.flake(test) for test in tests[shard::3]}
                yield ran(commit, f"test {shard + 1}/3", attempt, at=day * 3600, **results)
                if not any(results.values()):
                    break

    def flake(self, test):
        if self.random.random() < self.rates.get(test, 0):
            return Signature("TimeoutError", f"got {self.random.randrange(50)} replies in 3.1 s")
        return None

    def pull_request(self):
        base = self.random.randrange(100, 300)
        sound = [test for test in self.tests if test not in self.broken[base]]
        regression = {self.random.choice(sound): self.bug()}
        if self.random.random() < 0.1:  # In a test that is broken already, in another way
            regression = dict.fromkeys(self.broken[base], BUG) or regression
        own = list(self.run("head", base + 3, self.broken[base] | regression, retries=False))
        lineage = Lineage(tuple(self.line[base::-1]), tuple(self.line[base + 1 : base + 4]))
        return regression, lineage, triage("head", lineage, [*self.records, *own], POLICY)

    def has_flaky_record(self, test, lineage):
        seen = {}
        for record in self.records:
            if entry := record.entries.get(test):
                seen.setdefault(record.run.commit, set()).add(str(entry.signatures)[:30])
        return sum(len(seen.get(c, ())) > 1 and "()" in seen[c] for c in lineage.commits) >= 2


def simulate(seeds, pulls):
    tally = Counter()
    for simulation in map(Simulation, seeds):
        for regression, lineage, done in (simulation.pull_request() for _ in range(pulls)):
            for failure in done.failures:
                if failure.test in regression:
                    tally["regression", failure.blocks] += 1
                elif failure.error.startswith("AssertionError"):
                    tally["broken", failure.blocks] += 1
                elif simulation.has_flaky_record(failure.test, lineage):
                    tally["flaky", failure.blocks] += 1
    totals = Counter(kind for kind, _ in tally.elements())
    return {kind: (tally[kind, False], total) for kind, total in totals.items()}


def test_a_busy_repository():
    found = simulate(range(3), 100)
    assert all(total > 150 for _, total in found.values())
    excused = {kind: some / total for kind, (some, total) in found.items()}
    assert excused["regression"] < 0.01
    assert excused["flaky"] >= 0.9 and excused["broken"] >= 0.9


class Team(Simulation):
    """Its pull requests go through a merge: a flake's excuse holds once a rerun has passed."""

    RERUNS = 3

    def __init__(self, seed, retrying):
        super().__init__(seed, retrying)
        self.reported = {record.run.commit: record.run.at for record in self.records}

    def propose(self):
        """Returns the kind of change, whether it merged, and what became of each known flake."""
        base = self.random.randrange(100, 300)
        kind = self.random.choice(["sound", "regression", "flake made permanent", "absent job"])
        sound = [test for test in self.tests if test not in self.broken[base]]
        fault = {}
        if kind == "regression":
            fault = {self.random.choice(sound): self.bug()}
        elif kind == "flake made permanent":
            test = self.random.choice([test for test in sound if test in self.rates])
            fault = {test: Signature("TimeoutError", "got 7 replies in 3.1 s")}
        lineage = Lineage(tuple(self.line[base::-1]))
        times = [self.reported[commit] for commit in lineage.before if commit in self.reported]
        pushed = (Push(frozenset({"a"}), at, {"test": at, "web": at}) for at in times[:20])
        change = ChangeFacts(
            recent_jobs=RecentJobs(tuple(pushed), with_tests=frozenset({"test", "web"}))
        )
        own = list(self.run("head", base + 3, self.broken[base] | fault, retries=False))
        own += [ran("head", "web", at=own[0].run.at, page=None)] if kind != "absent job" else []
        flakes = None
        for attempt in range(2, 3 + self.RERUNS):
            done = triage("head", lineage, [*self.records, *own], POLICY, change=change)
            if flakes is None:
                flakes = [
                    not each.blocks
                    for each in done.failures
                    if each.error.startswith("TimeoutError") and each.test not in fault
                    if self.is_established(each.test, lineage)
                ]
            excused = [each for each in done.failures if each.ruling.kind == "flaky"]
            if done.blocks or not excused:
                break
            again = self.broken[base] | fault
            for job in {each.job for each in excused}:
                tests = [each.test for each in excused if each.job == job]
                results = {test: again.get(test) or self.flake(test) for test in tests}
                own.append(ran("head", job, attempt, at=own[0].run.at + attempt, **results))
        return kind, not (done.blocks or excused), flakes

    def is_established(self, test, lineage):
        """It has flaked five times in the last 100 commits."""
        recent = set(lineage.before[:100])
        entries = (r.entries.get(test) for r in self.records if r.run.commit in recent)
        return sum("TimeoutError" in str(entry) for entry in entries) >= 5


def merge_many(seeds, pulls, retrying):
    merged, flakes = Counter(), []
    for team in (Team(seed, retrying) for seed in seeds):
        for kind, is_merged, excused in (team.propose() for _ in range(pulls)):
            merged[kind, is_merged] += 1
            flakes += excused
    return merged, flakes


@pytest.mark.parametrize("retrying", [0, 0.7])
def test_no_faulty_change_is_merged(retrying):
    merged, flakes = merge_many(range(3), 50, retrying)
    for kind in ("regression", "flake made permanent", "absent job"):
        assert merged[kind, False] > 20 and not merged[kind, True]
    assert merged["sound", True] > 2 * merged["sound", False]
    assert len(flakes) > 100 and sum(flakes) >= 0.9 * len(flakes)
