"""Propose the verified patches of flaky tests, and follow them until their replays pass.

A marker in each pull request names its patch and its test, and is the only record.
"""

import hashlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import partial

from whyred.core.owners import owners_of
from whyred.core.projects import projects_with
from whyred.core.secrets.shapes import MASK
from whyred.diagnosis.document import DiagnosisDocument
from whyred.forge.bot.issues import mark
from whyred.forge.bot.model import Diagnosed, FixStatus
from whyred.forge.bot.proposals import DECLINED_FOR
from whyred.forge.bot.render import issues as render
from whyred.forge.bot.trunk_results import TrunkResults, failures
from whyred.forge.model import Issue
from whyred.forge.protocol import PullCreationForbidden
from whyred.reports.signatures import storable

MARKER = re.compile(r"<!-- whyred fix (?P<patch>\w+) (?P<test>\w+) -->")


class FixTracker:
    def __init__(self, trunk: TrunkResults, issues: Sequence[Issue], tests: Sequence[str]) -> None:
        self.context, self.trunk = trunk.context, trunk
        self.pulls = {each: found for each in issues if (found := MARKER.match(each.body))}
        self.diagnoses = self.context.diagnoses(tests)
        self.statuses = {test: status for test in tests if (status := self._status(test))}

    def with_state(self, *states: str) -> list[str]:
        return [test for test, status in self.statuses.items() if status.state in states]

    def propose(self, tests: Sequence[str], links: Mapping[str, str]) -> None:
        """Open pull requests, up to the limit. No patch is proposed twice."""
        room = self.context.rules.open_fixes - sum(not each.closed for each in self.pulls)
        proposed = {each["patch"] for each in self.pulls.values()}
        for test in (each for each in tests if each not in self.statuses):
            found = next((d for d in self.diagnoses.get(test, ()) if _digest(d.document)), None)
            if room <= 0 or not found or _digest(found.document) in proposed:
                continue
            proposed.add(_digest(found.document))
            try:
                room -= self._open(test, found, links.get(test, ""))
            except PullCreationForbidden:  # The issue shows the patch all the same.
                return

    def _open(self, test: str, found: Diagnosed, link: str) -> bool:
        """Return False if the patch does not fit today's trunk."""
        context, forge, mirror = self.context, self.context.forge, self.context.mirror
        document, digest = found.document, _digest(found.document)
        assert document.fix
        home = next(iter(projects_with(test, mirror.path)), None)
        replay = document.portable_replay
        folder = os.path.relpath(home, mirror.path) if home else replay.folder if replay else "."
        title, branch = storable(render.fix_title(test)), f"whyred/fix-{digest}"
        made = mirror.patched(self.trunk.commits[0], document.fix.diff, folder, title, found.at)
        if not made:
            return False
        if not mirror.tip(branch):
            context.push(made, branch)
        text = render.fix(test, found, link, owners_of(test, mirror.path, forge.owners_syntax))
        body = f"<!-- whyred fix {digest} {mark(test)} -->\n\n{text}"
        open_pull = partial(context.open_pull, branch, forge.trunk, title, body)
        context.perform(f"open a pull request: {title}", None, open_pull)
        return True

    def _status(self, test: str) -> FixStatus | None:
        """Return None if the test needs a new patch."""
        known = self.diagnoses.get(test, [])
        patches, own = {_digest(each.document) for each in known}, mark(test)
        ours = [i for i, m in self.pulls.items() if m["test"] == own or m["patch"] in patches]
        if not ours:
            return None
        pull = self.context.forge.pull(ours[-1].number)
        if pull.state == "open":
            return FixStatus(pull.number, "open")
        if pull.state == "closed":
            is_recent = (ours[-1].closed or 0) > time.time() - DECLINED_FOR
            return FixStatus(pull.number, "declined") if is_recent else None
        has_fix = partial(self.trunk.contains, older=pull.landed)
        if any(has_fix(each.commit) for each in failures(self.trunk.of([test])[test])[:1]):
            return None
        replays = (d.document.replayed for d in known if d.document.replayed and has_fix(d.commit))
        if not (replayed := next(replays, None)):
            return FixStatus(pull.number, "merged")
        return FixStatus(pull.number, "proved" if replayed == "passed" else "disproved")


def _digest(found: DiagnosisDocument) -> str:
    """Name a patch by its changed lines, which stay the same when the code around them moves."""
    if not (found.fix and found.fix.verified) or found.cause == "change":
        return ""
    changed = "".join(re.findall(r"^[-+].*\n", found.fix.diff, re.M))
    return "" if MASK in changed else hashlib.sha256(changed.encode()).hexdigest()[:12]
