"""Ask the forge to merge a pull request, and find out what came of it."""

import re
from dataclasses import dataclass

from whyred.ci.triage.model import short
from whyred.forge.bot import triage_comment
from whyred.forge.bot.context import BotContext, CommandRefused
from whyred.forge.bot.render import replies
from whyred.forge.clients.api import ForgeError
from whyred.forge.model import Pull

# A required check may not have reported yet, or the forge may not have noticed that it has.
_MAY_PASS = re.compile(r"try .*again|in progress|expected|pending|not all required status", re.I)
_HAS_FAILED = re.compile(r"failing|errored", re.I)


@dataclass(frozen=True)
class Landing:
    merged: Pull | None = None
    is_queued: bool = False
    delay: str = ""  # The forge's reason for a refusal that may pass


def land(context: BotContext, pull: Pull, title: str, message: str) -> Landing:
    """Only the pull request's state afterwards shows whether the call arrived."""
    forge, method, refusal, is_queued = context.forge, context.rules.method, None, None
    try:
        is_queued = context.do(
            f"merge {short(pull.head)} into {pull.target}",
            pull.number,
            lambda: forge.merge(pull, method, title, message) == "queued",
        )
    except ForgeError as error:
        if not error.is_refusal:
            raise
        refusal = error
    if (after := forge.pull(pull.number)).state == "merged":
        triage_comment.remember(context, after)
        context.fetch()
        return Landing(after)
    if not refusal:
        return Landing(is_queued=bool(is_queued))
    if after.head != pull.head:
        raise CommandRefused(replies.moved(after.head))
    if not _MAY_PASS.search(refusal.said) or _HAS_FAILED.search(refusal.said):
        raise CommandRefused(replies.forge_refused(refusal.said or str(refusal)))
    return Landing(delay=refusal.said)


def withdraw(context: BotContext, number: int) -> None:
    """The forge's own queue would go on to merge what a command no longer asks for."""
    if context.forge.is_queued(number):
        context.do("take it out of the merge queue", number, lambda: context.forge.dequeue(number))
