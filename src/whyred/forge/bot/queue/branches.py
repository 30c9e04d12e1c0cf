"""The queue's branches. They and the tickets hold all of its state."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import Head
from whyred.forge.protocol import ForgeError

CI_STARTS_WITHIN = 300  # Seconds from a push
LONGEST_BATCH = 100
PART = re.compile(r"whyred/queue/.+-first-\d+")
EXPECTATIONS = {True: "", False: "CI does not run here.", None: "CI may not run here."}


@dataclass(frozen=True)
class Member:
    ticket: Ticket  # Its candidate is the commit that adds it to the batch.
    branch: str | None  # On which CI tests the batch up to that commit


def name(target: str, first: int = 0) -> str:
    """Return the branch for a whole batch, or for its `first` so many pull requests."""
    return f"whyred/queue/{target}" + (f"-first-{first}" if first else "")


def message(ticket: Ticket, expects_ci: bool | None) -> str:
    subject = f"Try #{ticket.pull} on {ticket.target}, for comment {ticket.id}"
    return f"{subject}\n\n{EXPECTATIONS[expects_ci]}".strip()


def put(context: BotContext, commit: str, branch: str, ticket: Ticket) -> None:
    """Make the branch anew, or CI's path filters would see only how it differs from the last."""
    if context.mirror.tip(branch):
        with suppress(ForgeError):
            context.push("", branch, ticket.pull)
    context.push(commit, branch, ticket.pull)


def has_ci(context: BotContext, target: str) -> bool | None:
    """Return whether CI runs on the queue's branch, or None if that is not known yet.

    Only a push can show it: any service may be the CI, and some tokens start none.
    """
    if not (tip := context.mirror.tip(name(target))):
        return None
    if not (expected := context.mirror.log("%b", "-1", tip)[0].strip()):
        return True
    if context.snapshot(Head(tip, name(target))).started:
        return True
    is_early = expected == EXPECTATIONS[None] and context.mirror.age(tip) < CI_STARTS_WITHIN
    return None if is_early else False


def waiting(context: BotContext, tickets: TicketStore) -> list[Ticket]:
    """Return the merges that lack only the test of their merged result, oldest first."""
    ready = (each for each in tickets.open() if each.is_ready and not each.result)
    return [each for each in ready if not context.is_overdue(each)]


def current_batch(context: BotContext, tickets: TicketStore, target: str) -> list[Member]:
    """Return the pull requests on which a run of CI can still decide.

    Those that have merged are left out. So are all from the first that has left the queue.
    """
    mirror, branches = context.mirror, context.mirror.branches()
    if not (name(target) in branches and target in branches):
        return []
    line = mirror.log("%H", "--first-parent", f"-{LONGEST_BATCH}", branches[name(target)])[::-1]
    own = {each.candidate: each for each in waiting(context, tickets) if each.target == target}
    tested = {tip: each for each, tip in branches.items() if PART.fullmatch(each)}
    tested[line[-1]] = name(target)
    commits = takewhile(own.__contains__, dropwhile(lambda each: each not in own, line))
    batch = [Member(own[each], tested.get(each)) for each in commits]
    while batch and not batch[-1].branch:
        batch.pop()
    # A squash or a rebase lands other commits than were tested, but the same files.
    is_valid = batch and mirror.has_same_files(f"{batch[0].ticket.candidate}^", branches[target])
    return batch if is_valid else []
