"""The bot's own queue, which tests a merged result first. Each target has one branch for that."""

from msgspec.structs import replace

from whyred.ci.triage.model import short
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import Head


def branch(ticket: Ticket) -> str:
    return f"whyred/queue/{ticket.target}"


def message(ticket: Ticket) -> str:
    return f"Try #{ticket.pull} on {ticket.target}, for comment {ticket.id}"


def holder(context: BotContext, tickets: TicketStore, ticket: Ticket) -> Ticket | None:
    """Return the other merge, if any, whose result is on the queue's branch."""
    tip = context.mirror.tip(branch(ticket))
    subject = context.mirror.log("%s", "-1", tip) if tip else []
    others = (each for each in tickets.open() if each.id != ticket.id and not each.result)
    return next((each for each in others if [message(each)] == subject), None)


def test(
    context: BotContext, tickets: TicketStore, ticket: Ticket, candidate: str, own: Assessment
) -> tuple[Ticket, Assessment]:
    """Push or assess the candidate. Wait for each job that ran on both the head and its base."""
    name, old = branch(ticket), context.mirror.tip(branch(ticket))
    ticket = tickets.report(ticket, replies.testing(candidate, name), candidate=candidate)
    if old != candidate:
        what = f"push {short(candidate)} to {name}"
        context.perform(what, ticket.pull, lambda: context.mirror.push(candidate, name, old))
        return ticket, replace(own, waiting=(name,))
    found = context.assess(Head(candidate, name), ticket.target)
    base = context.snapshot(Head(own.triage.base or candidate, ticket.target), may_reuse=True)
    ours, theirs, here = ({c.name for c in s.checks} for s in (own.snapshot, base, found.snapshot))
    return ticket, replace(found, waiting=(*found.waiting, *sorted((ours & theirs) - here)))
