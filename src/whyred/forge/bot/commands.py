"""Advance each open command as far as it can go now."""

from whyred.core.markdown import escaped
from whyred.forge.bot import forge_queue, merging, rebasing, reverting, triage_comment
from whyred.forge.bot.admission import check_rights
from whyred.forge.bot.context import BotContext, CommandRefused, MergeRejected
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.render import replies
from whyred.forge.bot.render.triage_comment import summary
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.mirror import MergeConflict
from whyred.forge.model import Pull
from whyred.forge.protocol import ForgeError


def advance(context: BotContext, tickets: TicketStore, ticket: Ticket) -> None:
    """Take the command's next step. After a temporary error, the ticket stays open."""
    tickets.on(ticket.pull)
    if not (ticket := tickets.known[ticket.id]).result:
        try:
            _step(context, tickets, ticket, context.forge.pull(ticket.pull))
        except MergeRejected as rejected:
            _refuse(tickets, ticket, str(rejected), rejected.summary)
        except CommandRefused as refusal:
            _refuse(tickets, ticket, str(refusal))
        except MergeConflict as conflict:
            _refuse(tickets, ticket, replies.conflict(conflict.paths))
        except ForgeError as error:
            # Once it may have merged, only the forge can say how it ended.
            if not error.is_refusal or tickets.known[ticket.id].is_landing:
                raise
            _refuse(tickets, ticket, replies.forge_refused(str(error)))
    if (ticket := tickets.known[ticket.id]).result and not ticket.is_announced:
        if ticket.is_landing and ticket.result in ("refused", "cancelled"):
            forge_queue.withdraw(context, ticket.pull)
        tickets.announce(ticket)


def _refuse(tickets: TicketStore, ticket: Ticket, why: str, rejection: str = "") -> None:
    reply = replies.refusal(ticket.command, why)
    tickets.end(tickets.known[ticket.id], "refused", reply, rejection=rejection)


def _step(context: BotContext, tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    verb = ticket.command.verb
    if verb == "help":
        return tickets.end(ticket, "answered", replies.usage(ticket.command, context.rules.name))
    if verb == "triage":
        found = triage_comment.refresh(context, tickets, pull)
        reply = escaped(summary(found)) if found else "It is closed."
        return tickets.end(ticket, "answered", reply)
    if verb == "cancel":
        return tickets.end(ticket, "answered", replies.cancelled(pull))
    if verb == "merge" and pull.state == "merged":
        return merging.landed(tickets, ticket, pull)
    if verb == "merge" and tickets.is_superseded(ticket):
        return tickets.end(ticket, "cancelled", replies.SUPERSEDED)
    if context.is_overdue(ticket) and not (verb == "revert" and ticket.candidate):
        found = triage_comment.refresh(context, tickets, pull)
        raise CommandRefused(replies.timed_out(context.rules.timeout, ticket, found))
    check_rights(context, ticket, pull)
    if verb == "revert":
        return reverting.revert(context, tickets, ticket, pull)
    _check_unchanged(ticket, pull)
    if verb == "merge":
        return merging.merge(context, tickets, ticket, pull)
    ticket = rebasing.rebase(context, tickets, ticket, pull)
    return tickets.end(ticket, "rebased", replies.rebased(ticket))


def _check_unchanged(ticket: Ticket, pull: Pull) -> None:
    if pull.state != "open":
        raise CommandRefused("It is closed.")
    if pull.head not in (ticket.head, ticket.rebased):
        raise CommandRefused(replies.moved(pull.head))
    if pull.target != ticket.target:
        raise CommandRefused(replies.RETARGETED)
