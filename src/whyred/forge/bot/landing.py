"""Ask the forge to merge a pull request, and find out what came of it."""

from dataclasses import dataclass
from functools import partial

from whyred.ci.triage.model import short
from whyred.forge.bot.context import BlockedByProtection, BotContext, CommandRefused
from whyred.forge.bot.render import replies
from whyred.forge.model import Pull
from whyred.forge.protocol import ForgeError, MergeNotReady, ProtectionUnmet


@dataclass(frozen=True)
class Landing:
    merged: Pull | None = None
    is_queued: bool = False
    delay: str = ""  # Why the forge is not ready to merge


def land(context: BotContext, pull: Pull, title: str, message: str) -> Landing:
    """Request the merge, then read the pull request, since only its state shows the outcome."""
    forge, refusal, outcome = context.forge, None, None
    try:
        merge = partial(forge.merge, pull, context.rules.method, title, message)
        what = f"merge {short(pull.head)} into {pull.target}"
        outcome = context.perform(what, pull.number, merge)
    except ForgeError as error:
        if not error.is_refusal:
            raise
        refusal = error
    if (after := forge.pull(pull.number)).state == "merged":
        context.store_pull(after)
        context.fetch()
        return Landing(after)
    if not refusal:
        return Landing(is_queued=outcome == "queued")
    if after.head != pull.head:
        raise CommandRefused(replies.moved(after.head))
    if isinstance(refusal, MergeNotReady):
        return Landing(delay=refusal.said)
    kind = BlockedByProtection if isinstance(refusal, ProtectionUnmet) else CommandRefused
    raise kind(replies.forge_refused(refusal.said or str(refusal)))
