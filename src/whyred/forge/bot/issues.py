"""Keep one issue for each cause of flakiness on trunk. A marker in it lists its tests."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.rules import covers
from whyred.ci.trends.model import Flakiness
from whyred.core.ids import function_of, identity
from whyred.core.projects import cd_prefix
from whyred.diagnosis.document import DiagnosisDocument
from whyred.forge.bot.context import BotContext, is_same_text
from whyred.forge.bot.render import issues as render
from whyred.forge.model import Issue

MARKER = re.compile(r"<!-- whyred flaky ([\w+ ]*) -->")  # A + marks a test in quarantine.


@dataclass
class IssueTracker:
    context: BotContext
    issues: Sequence[Issue]
    statuses: Sequence[EntryStatus]
    flakiness: Sequence[Flakiness]
    links: dict[str, str] = field(default_factory=dict)  # The link to each test's issue

    def __post_init__(self) -> None:
        self.marks = {i: m[1].split() for i in self.issues if (m := MARKER.match(i.body))}
        self.quarantined = {s.entry.id: s for s in self.statuses if not s.entry.probation_until}

    def without_resolved(self, suggested: Sequence[Quarantined]) -> list[Quarantined]:
        """Leave out the tests that were released, or whose issue closed, since they last flaked."""

        def is_resolved(test: str) -> bool:
            return any(
                (issue.closed or 0) > self._last_flake(test)
                or (f"+{_mark(test)}" in self.marks[issue] and test not in self.quarantined)
                for issue in self._issues_for([test])
            )

        return [entry for entry in suggested if not is_resolved(entry.id)]

    def update(self, suggested: Sequence[Quarantined], most: int) -> list[Quarantined]:
        """Update the issues. Return the most costly suggestions, each with its issue's link."""
        tracked = [e for n, e in enumerate(suggested) if n < most or self._issues_for([e.id])]
        tests = list(dict.fromkeys([*(entry.id for entry in tracked), *self.quarantined]))
        diagnoses, groups = self.context.diagnoses(tests), defaultdict(list)
        for test in tests:
            groups[diagnoses[test].root if test in diagnoses else function_of(test)].append(test)
        unused, room = dict(self.marks), most
        for group in groups.values():
            issue = next((each for each in self._issues_for(group) if each in unused), None)
            unused = {each: marks for each, marks in unused.items() if each != issue}
            room -= not issue
            if issue or room >= 0:
                self._write(issue, group, diagnoses)
        for issue in (each for each in unused if not each.closed):
            self._close(issue)
        return [replace(e, link=self.links.get(e.id, e.link)) for e in suggested[:most]]

    def _write(
        self, issue: Issue | None, tests: list[str], diagnoses: Mapping[str, DiagnosisDocument]
    ) -> None:
        forge, found = self.context.forge, diagnoses.get(tests[0])
        marks = " ".join(("+" if t in self.quarantined else "") + _mark(t) for t in tests[:1000])
        rates = {each.test: each for each in self.flakiness}
        cd = cd_prefix(tests[0], self.context.mirror.path, self.context.mirror.path)
        title, text = render.issue(tests, found, rates, self.quarantined, self.context.rules, cd)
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

    def _close(self, issue: Issue) -> None:
        marks = [mark.removeprefix("+") for mark in self.marks[issue]]
        moved = next((link for test, link in self.links.items() if _mark(test) in marks), "")
        kept = issue.body.partition("-->")[2].strip()
        marker = f"<!-- whyred flaky {'' if moved else ' '.join(marks)} -->"
        body = f"{marker}\n\n{render.closing(moved, marks != self.marks[issue])}\n\n{kept}"
        close = partial(self.context.forge.edit_issue, issue, issue.title, body, is_open=False)
        self.context.perform("close the issue", issue.number, close)

    def _issues_for(self, tests: Sequence[str]) -> list[Issue]:
        """Return the issues about those tests: the open ones first, then the oldest."""
        wanted = {prefix + _mark(test) for test in tests for prefix in ("", "+")}
        found = [issue for issue, marks in self.marks.items() if not wanted.isdisjoint(marks)]
        return sorted(found, key=lambda issue: bool(issue.closed))

    def _last_flake(self, test: str) -> float:
        own = (each for each in self.flakiness if covers(test, each.test))
        return max((each.last_at for each in own), default=0)


def _mark(test: str) -> str:
    return hashlib.sha256(identity(test).encode()).hexdigest()[:12]
