"""Put the waiting pull requests into batches, and push those for CI."""

import time
from contextlib import suppress

from whyred.ci.grouping import grouped
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.queue import branches
from whyred.forge.bot.red_trunk import is_revert_due
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.mirror import MergeConflict
from whyred.forge.protocol import ForgeError


def start_batches(context: BotContext, tickets: TicketStore) -> None:
    """Give each target a batch if it has none, and delete the branches that are done with."""
    for target, ready in grouped(branches.waiting(context, tickets), lambda t: t.target).items():
        members = {each.ticket.id for each in branches.current_batch(context, tickets, target)}
        if not (members or is_revert_due(context, target)):
            members = _start(context, tickets, target, ready)
        for ticket in (each for each in ready if each.id not in members):
            tickets.report_or_end(
                tickets.save(ticket, candidate=""), replies.queued(ticket.last_head)
            )
    wanted = {each.candidate for each in branches.waiting(context, tickets)}
    for branch, tip in context.mirror.branches().items():
        if branches.PART.fullmatch(branch) and tip not in wanted:
            with suppress(ForgeError):
                context.push("", branch)


def _start(context: BotContext, tickets: TicketStore, target: str, ready: list[Ticket]) -> set[int]:
    expects_ci = context.rules.test_merge or branches.has_ci(context, target)
    if not (line := _merged_in_turn(context, target, ready, expects_ci)):
        return set()
    members, is_split = [ticket for ticket, _ in line], any(each.is_suspect for each, _ in line)
    try:
        for n, (ticket, commit) in enumerate(line[:-1] if is_split else (), 1):
            branches.put(context, commit, branches.name(target, n), ticket)
        branches.put(context, line[-1][1], branches.name(target), members[-1])
    except ForgeError as error:
        if not error.is_refusal:
            raise
        _after_refusal(context, tickets, members, error)
    else:
        for ticket, commit in line:
            jobs = ticket.failed_jobs if ticket.is_suspect else ()
            tickets.save(ticket, candidate=commit, is_suspect=False, failed_jobs=jobs)
        for ticket in members:
            others = [each.pull for each in members if each != ticket]
            text = replies.testing(line[-1][1], branches.name(target), others, is_split=is_split)
            tickets.report_or_end(tickets.known[ticket.id], text)
    return {each.id for each in members}


def _after_refusal(
    context: BotContext, tickets: TicketStore, members: list[Ticket], error: ForgeError
) -> None:
    """One pull request may be the reason, as when the token may not push a workflow file."""
    for ticket in members:
        if members[1:]:
            tickets.save(ticket, is_alone=True)
        elif context.rules.test_merge or ticket.failed_jobs:
            why = replies.forge_refused(str(error))
            tickets.end(ticket, "refused", replies.refusal(ticket.command, why))
        else:
            tickets.save(ticket, is_ready=False, is_untested=True)


def _merged_in_turn(
    context: BotContext, target: str, ready: list[Ticket], expects_ci: bool | None
) -> list[tuple[Ticket, str]]:
    """Return the batch's tickets and commits. One that conflicts with it waits for the next."""
    line: list[tuple[Ticket, str]] = []
    tip = context.mirror.tip(target) or ""
    # CI would not run again on a commit that it has seen, so the date must differ.
    last = context.mirror.tip(branches.name(target))
    at = time.time() + (max(1 - context.mirror.age(last), 0) if last else 0)
    for ticket in (each for n, each in enumerate(ready) if not (n and each.goes_alone)):
        with suppress(MergeConflict):
            context.mirror.fetch_commit(ticket.last_head)
            text = branches.message(ticket, expects_ci)
            if (made := context.mirror.merged(tip, ticket.last_head, text, int(at))) != tip:
                line.append((ticket, tip := made))
        if ticket.goes_alone or len(line) == context.rules.batch_size:
            break
    return line
