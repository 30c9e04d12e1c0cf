"""Keep one issue for each cause of flakiness on trunk. A marker in it lists its tests."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from whyred.ci.grouping import grouped
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.rules import covers
from whyred.ci.trends.model import Flakiness
from whyred.core.ids import function_of, identity
from whyred.core.owners import owners_of
from whyred.core.projects import cd_prefix
from whyred.diagnosis.document import DiagnosisDocument
from whyred.forge.bot.context import is_same_text
from whyred.forge.bot.model import Diagnosed, FixStatus
from whyred.forge.bot.render import issues as render
from whyred.forge.bot.trunk_results import TrunkResults, failures
from whyred.forge.model import Issue

MARKER = re.compile(r"<!-- whyred flaky ([\w+ ]*) -->")  # A + marks a test in quarantine.


@dataclass
class IssueTracker:
    trunk: TrunkResults
    issues: Sequence[Issue]
    statuses: Sequence[EntryStatus]
    flakiness: Sequence[Flakiness]
    links: dict[str, str] = field(default_factory=dict)  # The link to each test's issue

    def __post_init__(self) -> None:
        self.context = self.trunk.context
        self.marks = {i: m[1].split() for i in self.issues if (m := MARKER.match(i.body))}
        self.quarantined = {s.entry.id: s for s in self.statuses if not s.entry.probation_until}

    def without_resolved(self, suggested: Sequence[Quarantined]) -> list[Quarantined]:
        """Leave out the tests that were released, or whose issue closed, since they last flaked."""

        def is_resolved(test: str) -> bool:
            return any(
                (issue.closed or 0) > self._last_flake(test)
                or (f"+{mark(test)}" in self.marks[issue] and test not in self.quarantined)
                for issue in self._issues_for([test])
            )

        return [entry for entry in suggested if not is_resolved(entry.id)]

    def tracked(self, suggested: Sequence[Quarantined], most: int) -> list[str]:
        """Return the tests that have or deserve an issue, the most costly first."""
        chosen = (e.id for n, e in enumerate(suggested) if n < most or self._issues_for([e.id]))
        costs = {each.test: each.seconds_lost for each in self.flakiness}
        return sorted(dict.fromkeys([*chosen, *self.quarantined]), key=lambda t: -costs.get(t, 0))

    def has_passed_replay(self, test: str, diagnoses: Mapping[str, list[Diagnosed]]) -> bool:
        latest = diagnoses.get(test, [])[:1]
        return any(
            d.document.replayed == "passed" and d.at > self._last_flake(test) for d in latest
        )

    def update(
        self,
        tests: Sequence[str],
        most: int,
        diagnoses: Mapping[str, list[Diagnosed]],
        fixes: Mapping[str, FixStatus],
    ) -> None:
        """Write those tests' issues, with at most `most` new ones, and close all others."""
        best = {test: _best(diagnoses[test]) for test in tests if test in diagnoses}
        groups = grouped(tests, lambda t: best[t].root if t in best else function_of(t))
        results = self.trunk.of(group[0] for group in groups.values())
        unused, room = dict(self.marks), most
        for group in groups.values():
            issue = next((each for each in self._issues_for(group) if each in unused), None)
            unused = {each: marks for each, marks in unused.items() if each != issue}
            room -= not issue
            if issue or room >= 0:
                first = group[0]
                errors = [str(each.signatures[-1]) for each in failures(results[first])]
                self._write(
                    issue, group, self._facts(first, errors, best.get(first), fixes.get(first))
                )
        proved = {mark(test): each.pull for test, each in fixes.items() if each.state == "proved"}
        for issue in (each for each in unused if not each.closed):
            self._close(issue, proved)

    def _facts(
        self, test: str, errors: list[str], found: DiagnosisDocument | None, fix: FixStatus | None
    ) -> render.Facts:
        top = self.context.mirror.path
        owners = owners_of(test, top, self.context.forge.owners_syntax)
        return render.Facts(next(iter(errors), ""), owners, found, fix, cd_prefix(test, top, top))

    def _write(self, issue: Issue | None, tests: list[str], facts: render.Facts) -> None:
        forge = self.context.forge
        marks = " ".join(("+" if t in self.quarantined else "") + mark(t) for t in tests[:1000])
        rates = {each.test: each for each in self.flakiness}
        title, text = render.issue(tests, facts, rates, self.quarantined, self.context.rules)
        body = f"<!-- whyred flaky {marks} -->\n\n{text}"
        if not issue:
            create = partial(forge.open_issue, title, body)
            issue = self.context.perform(f"open an issue: {title}", None, create)
        elif issue.closed and issue.closed > max(map(self._last_flake, tests)):
            return
        elif issue.closed or not is_same_text(issue.body, body):
            verb = "reopen" if issue.closed else "update"
            edit = partial(forge.edit_issue, issue, title, body, is_open=True)
            self.context.perform(f"{verb} the issue", issue.number, edit)
        self.links |= dict.fromkeys(tests, issue.link) if issue else {}

    def _close(self, issue: Issue, fixed_by: Mapping[str, int]) -> None:
        marks = [each.removeprefix("+") for each in self.marks[issue]]
        moved = next((link for test, link in self.links.items() if mark(test) in marks), "")
        kept = issue.body.partition("-->")[2].strip()
        marker = f"<!-- whyred flaky {'' if moved else ' '.join(marks)} -->"
        fix = next(filter(None, map(fixed_by.get, marks)), None)
        body = f"{marker}\n\n{render.closing(moved, marks != self.marks[issue], fix)}\n\n{kept}"
        close = partial(self.context.forge.edit_issue, issue, issue.title, body, is_open=False)
        self.context.perform("close the issue", issue.number, close)

    def _issues_for(self, tests: Sequence[str]) -> list[Issue]:
        """Return the issues about those tests: the open ones first, then the oldest."""
        wanted = {prefix + mark(test) for test in tests for prefix in ("", "+")}
        found = [issue for issue, marks in self.marks.items() if not wanted.isdisjoint(marks)]
        return sorted(found, key=lambda issue: bool(issue.closed))

    def _last_flake(self, test: str) -> float:
        own = (each for each in self.flakiness if covers(test, each.test))
        return max((each.last_at for each in own), default=0)


def _best(known: list[Diagnosed]) -> DiagnosisDocument:
    """A later diagnosis of the same cause may lack the patch, which nobody asked it for."""
    alike = [each.document for each in known if each.document.root == known[0].document.root]
    return max(alike, key=lambda each: bool(each.fix and each.fix.verified))


def mark(test: str) -> str:
    return hashlib.sha256(identity(test).encode()).hexdigest()[:12]
