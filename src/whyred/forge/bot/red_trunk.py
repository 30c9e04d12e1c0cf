"""Tell the author of a commit that broke trunk, and open its revert.

The revert's pull request has a marker with that commit and its tests, and is the only record.
"""

import base64
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from whyred.ci.history import jobs
from whyred.core.ids import file_of
from whyred.forge.bot import reverting, triage_comment
from whyred.forge.bot.breakages import find_breakages, has_been_mended
from whyred.forge.bot.context import BotContext, CommandRefused
from whyred.forge.bot.landing import land
from whyred.forge.bot.model import Breakage
from whyred.forge.bot.render import red_trunk as render
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.bot.trunk_results import TrunkResults
from whyred.forge.mirror import MergeConflict
from whyred.forge.model import FAILURES, Head, Issue, Pull
from whyred.forge.protocol import ForgeError, PullCreationForbidden
from whyred.reports.signatures import storable

BRANCH, LONGEST_NAME = "whyred/revert-of-", 1000
MOST_SYNCED, LONGEST_HOLD = 20, 2 * 3600
_MARKER = re.compile(r"<!-- whyred culprit (\w+) ([A-Za-z\d+/=]*) -->")
_IS_A_REVERT = re.compile(r"\ARevert\b|^This reverts commit [\da-f]{7}", re.M | re.I)


def respond(context: BotContext, tickets: TicketStore, *, is_sweep: bool) -> None:
    trunk = TrunkResults(context)
    breakages = find_breakages(trunk)
    # The store may not know yet of a later commit that has mended it.
    if later := max((trunk.places[each.last_red] for each in breakages), default=0):
        for commit in trunk.commits[:later][:MOST_SYNCED]:
            context.snapshot(Head(commit, context.forge.trunk), may_reuse=True)
        breakages = find_breakages(trunk)
    if not (breakages or is_sweep or any(b.startswith(BRANCH) for b in context.mirror.branches())):
        return
    issues = context.forge.own_issues()
    marked = {issue: found for issue in issues if (found := _MARKER.match(issue.body))}
    for issue, marker in marked.items():
        if issue.closed:
            _delete_branch(context, marker[1])
        elif has_been_mended(trunk, marker[1], _tests_in(marker[2])):
            _withdraw(context, issue, marker[1])
    for breakage in breakages:
        _Response.to(context, tickets, breakage).run(issues)


def is_revert_due(context: BotContext, target: str) -> bool:
    """Return whether other merges must wait. Each would make the revert's CI out of date."""
    if context.rules.reverts != "merge" or target != context.forge.trunk:
        return False
    heads = (Head(tip, b) for b, tip in context.mirror.branches().items() if b.startswith(BRANCH))
    recent = (each for each in heads if context.mirror.age(each.commit) < LONGEST_HOLD)
    snapshots = (context.snapshot(each, may_reuse=True) for each in recent)
    return any(all(c.conclusion not in FAILURES for c in each.checks) for each in snapshots)


def _tests_in(encoded: str) -> list[str]:
    with suppress(ValueError):
        return base64.b64decode(encoded).decode().split("\0")
    return [""]


def _withdraw(context: BotContext, issue: Issue, commit: str) -> None:
    marker, _, text = issue.body.partition("\n")
    body = f"{marker}\n\n{render.MENDED}\n\n{text.strip()}"
    close = partial(context.forge.edit_issue, issue, issue.title, body, is_open=False)
    context.perform("close it, as trunk has been mended", issue.number, close)
    _delete_branch(context, commit)


def _delete_branch(context: BotContext, commit: str) -> None:
    if context.mirror.tip(branch := BRANCH + commit[:12]):
        with suppress(ForgeError):
            context.push("", branch)


@dataclass
class _Response:
    context: BotContext
    tickets: TicketStore
    breakage: Breakage
    pull: Pull | None  # That brought the commit
    commits: list[str]  # That its revert undoes, newest first

    @classmethod
    def to(cls, context: BotContext, tickets: TicketStore, breakage: Breakage) -> "_Response":
        commit, landed = breakage.commit, []
        if pull := context.forge.merged_as(commit):
            with suppress(CommandRefused):
                landed = reverting.landed_commits(context, pull)
        return cls(context, tickets, breakage, pull, landed if commit in landed else [commit])

    def run(self, issues: list[Issue]) -> None:
        context, earlier = self.context, reverting.unasked(issues, self.commits)
        outcome = render.opened(earlier.number) if earlier else self._open()
        if self.pull:
            marker = f"<!-- whyred broke {self.commits[0]} -->"
            old = (c for c in context.own_comments(self.pull.number) if c.body.startswith(marker))
            body = f"{marker}\n\n{render.report(self.breakage, self.pull, outcome)}"
            context.write_comment("that it broke trunk", self.pull.number, body, next(old, None))
        if earlier and earlier.is_pull and not earlier.closed and context.rules.reverts == "merge":
            self._merge(context.forge.pull(earlier.number))

    @cached_property
    def _title(self) -> str:
        subject = self.context.mirror.log("%s", "-1", self.breakage.commit)[0]
        return storable(f'Revert "{self.pull.title if self.pull else subject}"')

    @property
    def _message(self) -> str:
        why = f"It broke {self.breakage.tests[0][:LONGEST_NAME]}."
        link = f"\n\nReverts: {self.pull.link}" if self.pull else ""
        return storable(f"{reverting.reverted_lines(self.commits)}\n{why}{link}")

    def _body(self, outcome: str) -> str:
        tests = "\0".join(each[:LONGEST_NAME] for each in self.breakage.tests)
        marker = f"{reverting.UNASKED}{self.commits[0]} {base64.b64encode(tests.encode()).decode()}"
        return f"{marker} -->\n\n{render.report(self.breakage, self.pull, outcome)}"

    def _open(self) -> str:
        """Open the revert if that is right, and return what to tell the author."""
        context, mirror, trunk = self.context, self.context.mirror, self.context.forge.trunk
        tip, branch = mirror.tip(trunk) or "", BRANCH + self.commits[0][:12]
        if delay := self._why_not_yet(tip):
            return delay
        if context.rules.reverts == "off":
            return self._without_revert(render.NOT_WANTED)
        messages = mirror.log("%B", f"{self.commits[-1]}^..{self.commits[0]}")
        if any(map(_IS_A_REVERT.search, [*messages, self.pull.title if self.pull else ""])):
            return self._without_revert(render.IS_A_REVERT)
        try:
            if not (made := self._revert_on(tip, self.breakage.diagnosis.at)):
                return render.UNDONE
        except MergeConflict as conflict:
            return self._without_revert(render.conflict(conflict.paths))
        if mirror.tip(branch) != made:
            context.push(made, branch, self.pull.number if self.pull else None)
        try:
            body = self._body(render.invitation(context.rules))
            open_pull = partial(context.open_pull, branch, trunk, self._title, body)
            revert = context.perform(f"open a pull request: {self._title}", None, open_pull)
        except PullCreationForbidden:
            return self._without_revert(render.unopened(context.forge.new_pull_link(branch, trunk)))
        return render.opened(revert.number) if revert else ""

    def _revert_on(self, tip: str, at: float) -> str | None:
        text = f"{self._title}\n\n{self._message}"
        return self.context.mirror.reverted(tip, self.commits, text, at)

    def _why_not_yet(self, tip: str) -> str:
        context, mirror = self.context, self.context.mirror
        asked = self.tickets.on(self.pull.number) if self.pull else ()
        if any(each.command.verb == "revert" and not each.result for each in asked) or any(
            each.title == self._title for each in context.forge.pulls()
        ):
            return render.UNDER_WAY
        own = set(mirror.changed_paths(self.commits[0], f"{self.commits[-1]}^"))
        files = tuple(file_of(test) for test in self.breakage.tests)
        untested = mirror.changed_paths(tip, self.breakage.last_red)
        return render.MAY_BE_MENDED * any(path in own or path.endswith(files) for path in untested)

    def _without_revert(self, why: str) -> str:
        """With no pull request to comment on, only an issue can tell anybody."""
        if not self.pull:
            title = render.issue_title(self.breakage)
            open_issue = partial(self.context.forge.open_issue, title, self._body(why))
            self.context.perform(f"open an issue: {title}", None, open_issue)
        return why

    def _merge(self, revert: Pull) -> None:
        """Merge it once CI has shown that trunk's very tip is red, and that the revert cures it."""
        context, red = self.context, self.breakage
        found = context.assess(revert.as_head(), revert.target)
        is_cured = (
            red.jobs <= set(map(jobs.family, found.triage.jobs))
            and not (found.waiting or found.triage.blocks or found.unproven)
            and not any(each.test in red.tests for each in found.triage.failures)
        )
        if not is_cured or any(each.kind == "objection" for each in context.forge.reviews(revert)):
            return
        context.fetch()
        is_needed = context.mirror.tip(revert.target) == red.last_red and revert.state == "open"
        if not (is_needed and reverting.holds_nothing_else(context, revert, self.commits)):
            return
        if context.mirror.fork_point(revert.head, red.last_red) != red.last_red:
            with suppress(MergeConflict):  # A later commit may need what it removes.
                made = self._revert_on(red.last_red, time.time())
                if made and context.mirror.tip(revert.branch) == revert.head:
                    context.push(made, revert.branch, revert.number)
            return
        triage_comment.set_status(context, revert, found.snapshot, "success", render.STATUS)
        with suppress(CommandRefused):  # Branch protection may ask for a review.
            if land(context, revert, f"{self._title} (#{revert.number})", self._message).merged:
                _delete_branch(context, self.commits[0])
