"""Rebase a pull request's branch, and carry its approvals over."""

from contextlib import suppress
from functools import partial

from whyred.ci.triage.model import short
from whyred.core import git
from whyred.forge.bot.context import BotContext, CommandRefused
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.mirror import MergeConflict
from whyred.forge.model import Pull
from whyred.forge.protocol import ForgeError


def rebase(context: BotContext, tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    """Rebase and push. The forge may show the old head for a while, so trust `rebased`."""
    if ticket.rebased == pull.head:
        return ticket
    _check_branch(context, pull)
    context.mirror.fetch_commit(ticket.head)
    onto = ticket.onto or _onto(context, ticket, pull)
    made = context.mirror.rebased(ticket.head, target_tip(context, pull), onto, ticket.at)
    if made == onto:
        raise CommandRefused("None of its commits would be left: the branch has them all already.")
    if made == ticket.head:
        return tickets.save(ticket, onto=onto, rebased=made)
    ticket = tickets.report(ticket, replies.rebasing(ticket.head, onto), onto=onto, rebased=made)
    what = f"push {short(made)}, rebased onto {short(onto)}"
    push = partial(context.mirror.push, made, pull.branch, ticket.head, pull.source)
    context.perform(what, pull.number, push)
    return ticket


def equivalent_heads(context: BotContext, tickets: TicketStore, pull: Pull) -> set[str]:
    """Return the head, and each commit that the bot rebased onto reviewed code to make it.

    Anyone with write access can edit a ticket, so each rebase is redone and must give the same
    commit.
    """
    found, tip = {pull.head}, target_tip(context, pull)
    for each in tickets.on(pull.number)[::-1]:
        if each.rebased in found and git.is_ancestor(context.mirror.path, each.onto, tip):
            with suppress(MergeConflict, ForgeError):
                context.mirror.fetch_commit(each.head)
                if context.mirror.rebased(each.head, tip, each.onto, each.at) == each.rebased:
                    found.add(each.head)
    return found


def target_tip(context: BotContext, pull: Pull) -> str:
    if not (tip := context.mirror.tip(pull.target)):
        raise CommandRefused("Its target branch no longer exists.")
    return tip


def _onto(context: BotContext, ticket: Ticket, pull: Pull) -> str:
    if name := ticket.command.onto:
        if not (tip := context.mirror.tip(name)):
            raise CommandRefused(replies.no_branch(name))
        return tip
    tip, good = target_tip(context, pull), context.mirror.tip(context.rules.known_good)
    fork = context.mirror.fork_point(ticket.head, tip)
    # An older base could lack code that the change depends on.
    is_ahead = good and good != fork and git.is_ancestor(context.mirror.path, fork, good)
    return good if good and is_ahead and pull.target == context.forge.trunk else tip


def _check_branch(context: BotContext, pull: Pull) -> None:
    if pull.is_fork and not (pull.source and pull.may_edit):
        raise CommandRefused("Its fork does not allow edits by maintainers.")
    if not pull.is_fork and pull.branch in (context.forge.trunk, context.rules.known_good):
        raise CommandRefused("Its branch is one that must never be rewritten.")
