"""Put the waiting pull requests into batches, and push those for CI."""

import time
from contextlib import suppress

from whyred.ci.grouping import grouped
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.queue import branches
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.mirror import MergeConflict
from whyred.forge.protocol import ForgeError


def start_batches(context: BotContext, tickets: TicketStore) -> None:
    """Give each target a batch if it has none, and delete the branches that are done with."""
    for target, ready in grouped(branches.waiting(context, tickets), lambda t: t.target).items():
        members = {each.ticket.id for each in branches.current_batch(context, tickets, target)}
        members = members or _start(context, tickets, target, ready)
        for ticket in (each for each in ready if each.id not in members):
            tickets.report(ticket, replies.queued(ticket.last_head), candidate="")
    wanted = {each.candidate for each in branches.waiting(context, tickets)}
    for branch, tip in context.mirror.branches().items():
        if branches.PART.fullmatch(branch) and tip not in wanted:
            with suppress(ForgeError):
                context.push("", branch)


def _start(context: BotContext, tickets: TicketStore, target: str, ready: list[Ticket]) -> set[int]:
    expects_ci = context.rules.test_merge or branches.has_ci(context, target)
    if not (line := _merged_in_turn(context, target, ready, expects_ci)):
        return set()
    is_split = any(ticket.is_suspect for ticket, _ in line)
    try:
        for n, (ticket, commit) in enumerate(line[:-1] if is_split else (), 1):
            context.push(commit, branches.name(target, n), ticket.pull)
        context.push(line[-1][1], branches.name(target), line[-1][0].pull)
    except ForgeError as error:
        if not error.is_refusal:
            raise
        why = replies.forge_refused(str(error))
        for ticket, _ in line:
            if expects_ci:
                tickets.end(ticket, "refused", replies.refusal(ticket.command, why))
            else:
                tickets.save(ticket, is_ready=False, is_untested=True)
    else:
        for ticket, commit in line:
            others = [each.pull for each, _ in line if each != ticket]
            text = replies.testing(line[-1][1], branches.name(target), others, is_split=is_split)
            tickets.report(ticket, text, candidate=commit, is_suspect=False)
    return {ticket.id for ticket, _ in line}


def _merged_in_turn(
    context: BotContext, target: str, ready: list[Ticket], expects_ci: bool | None
) -> list[tuple[Ticket, str]]:
    """Return the batch's tickets and commits. One that conflicts with it waits for the next."""
    line: list[tuple[Ticket, str]] = []
    tip = context.mirror.tip(target) or ""
    # CI would not run again on a commit that it has seen, so the date must differ.
    last = context.mirror.tip(branches.name(target))
    at = time.time() + (max(1 - branches.age(context, last), 0) if last else 0)
    for ticket in (each for n, each in enumerate(ready) if not (n and each.goes_alone)):
        with suppress(MergeConflict):
            context.mirror.fetch_commit(ticket.last_head)
            text = branches.message(ticket, expects_ci)
            if (made := context.mirror.merged(tip, ticket.last_head, text, int(at))) != tip:
                line.append((ticket, tip := made))
        if ticket.goes_alone or len(line) == context.rules.batch_size:
            break
    return line
