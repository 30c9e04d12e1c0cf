"""The status on the commits that GitHub's own merge queue tests, which it waits for."""

import re

from whyred.forge.bot import evaluation, triage_comment
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import Head

PREFIX = "gh-readonly-queue"
_BRANCH = re.compile(rf"{PREFIX}/.+/pr-(\d{{1,9}})-[\da-f]+")


def waiting(context: BotContext) -> list[Head]:
    """Return the commit of each entry in the queue, with the pull request that it adds."""
    branches = context.mirror.branches(PREFIX).items()
    named = ((commit, _BRANCH.fullmatch(branch)) for branch, commit in branches)
    return [Head(commit, name[0], int(name[1])) for commit, name in named if name]


def refresh(context: BotContext, tickets: TicketStore, group: Head) -> None:
    pull = context.forge.pull(group.pull_request or 0)
    if pull.state == "open" and group.branch.startswith(f"{PREFIX}/{pull.target}/pr-"):
        # Without its number, since this commit may become trunk's.
        found = context.assess(Head(group.commit, group.branch), pull.target)
        triage_comment.publish(context, pull, evaluation.standing(context, tickets, pull, found))
