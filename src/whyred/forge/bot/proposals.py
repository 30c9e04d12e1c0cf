"""Propose a change to one of trunk's files, in a pull request that is kept up to date."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from whyred.ci.history.model import DAY
from whyred.core.errors import UsageError
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.render import issues as render
from whyred.forge.mirror import EMAIL
from whyred.forge.model import Issue
from whyred.forge.protocol import PullCreationForbidden

DECLINED_FOR = 30 * DAY


@dataclass(frozen=True)
class FileProposal:
    topic: str
    title: str
    file: str
    data: bytes
    changes: Sequence[tuple[str, str]]  # What happens, and to which test


def propose(context: BotContext, proposal: FileProposal, issues: Sequence[Issue]) -> None:
    """Open, update or close the proposal. A push voids approvals, so push only new changes."""
    forge, mirror, start = context.forge, context.mirror, f"<!-- whyred proposal {proposal.topic} "
    if not (path := mirror.path / proposal.file).resolve().is_relative_to(mirror.path.resolve()):
        raise UsageError(f"{proposal.file} is outside the repository", "correct it in the settings")
    facts = repr(sorted(proposal.changes)).encode() + (path.read_bytes() if path.exists() else b"")
    marker = f"{start}{hashlib.sha256(facts).hexdigest()[:16]} -->"
    ours = [each for each in issues if each.body.startswith(start)]
    recent = (each for each in ours if (each.closed or time.time()) > time.time() - DECLINED_FOR)
    old = next((each for each in ours if not each.closed), None)
    branch, body = f"whyred/{proposal.topic}", f"{marker}\n\n{render.proposal(proposal.changes)}"
    tip = mirror.tip(branch)
    if old and tip and mirror.log("%ce", "-1", tip) != [EMAIL]:  # Somebody has taken it over.
        return
    if proposal.changes:
        if any(each.body.startswith(marker) for each in recent):
            return
        trunk = mirror.tip(forge.trunk) or ""
        made = mirror.with_file(trunk, proposal.file, proposal.data, proposal.title, time.time())
        context.perform(f"push {branch}", None, lambda: mirror.push(made or trunk, branch, tip))

    def as_issue() -> str:
        return f"{body}\n\n{render.invitation(forge.new_pull_link(branch, forge.trunk))}"

    title = proposal.title
    if old:
        text = as_issue() if proposal.changes and not old.is_pull else body
        edit = partial(forge.edit_issue, old, title, text, is_open=bool(proposal.changes))
        verb = "update" if proposal.changes else "close"
        context.perform(f"{verb} the proposal", old.number, edit)
    elif proposal.changes:
        try:
            open_pull = partial(forge.open_pull, branch, forge.trunk, title, body)
            context.perform(f"open a pull request: {title}", None, open_pull)
        except PullCreationForbidden:
            open_issue = partial(forge.open_issue, title, as_issue())
            context.perform(f"open an issue: {title}", None, open_issue)
