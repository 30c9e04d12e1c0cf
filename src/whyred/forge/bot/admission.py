"""Turn new comments into tickets, after checking who gave each command and for which commit."""

import time

from whyred.ci.history import marks
from whyred.forge.bot.context import BotContext, CommandRefused
from whyred.forge.bot.model import Command, Ticket
from whyred.forge.bot.parsing import parse
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import Comment, Pull
from whyred.forge.protocol import ForgeError

OVERLAP = 300  # Seconds; a comment may be listed a little after a later one.
OWN = "<!-- whyred "


def admit_new(context: BotContext, tickets: TicketStore) -> dict[int, ForgeError]:
    """Admit the new commands. Return the errors that delayed some, by pull request."""
    key = f"comments {context.forge.url}"
    last = marks.get(context.store, key) or time.time() - context.timeout
    comments, held = context.forge.comments_since(last - OVERLAP), dict[int, ForgeError]()
    mark = max([last, *(each.updated for each in comments)])
    for comment in comments:
        # The token may be a person's, so the bot's comments are recognized by their text.
        is_new = comment.created >= last - OVERLAP and not comment.body.startswith(OWN)
        if not (comment.pull and (command := is_new and parse(comment.body, context.rules.name))):
            continue
        try:
            if all(each.id != comment.id for each in tickets.on(comment.pull)):
                _admit(context, tickets, context.forge.pull(comment.pull), comment, command)
        except ForgeError as error:
            if error.is_fatal:
                raise
            if comment.created > time.time() - context.timeout:
                held[comment.pull], mark = error, min(mark, comment.created)
    if not context.is_dry:
        marks.put(context.store, key, mark)
    return held


def check_rights(context: BotContext, ticket: Ticket, pull: Pull) -> None:
    """Refuse a user without write access, unless it is the author with an ordinary command."""
    if context.forge.may_write(ticket.user):
        return
    command = ticket.command
    rebases = command.verb == "rebase" or command.rebases
    # Anybody can open a pull request from a branch that is not theirs.
    is_ordinary = not (command.reason or command.ignores or (rebases and not pull.is_fork))
    if not (ticket.user and ticket.user == pull.author and is_ordinary):
        raise CommandRefused(replies.no_right(is_ordinary))


def _admit(
    context: BotContext, tickets: TicketStore, pull: Pull, comment: Comment, command: Command
) -> None:
    ticket = Ticket(comment.id, pull.number, comment.author, command, comment.created, comment.link)
    if command.verb in ("help", "triage"):
        tickets.save(ticket)
        return
    try:
        if comment.updated > comment.created + 1:  # Someone else may have edited it.
            raise CommandRefused("That comment was edited. Give the command in a new one.")
        check_rights(context, ticket, pull)
        if command.verb in ("merge", "rebase") and pull.state == "open":
            _check_unmoved(context, pull, comment, command)
    except CommandRefused as refusal:
        tickets.end(ticket, "refused", replies.refusal(command, str(refusal)))
    except ForgeError as error:
        if not error.is_refusal:
            raise
        tickets.end(ticket, "refused", replies.refusal(command, replies.forge_refused(str(error))))
    else:
        tickets.save(ticket, head=pull.head, target=pull.target)


def _check_unmoved(context: BotContext, pull: Pull, comment: Comment, command: Command) -> None:
    """Refuse if the head or the target has changed since the comment, which may be old."""
    if command.head and not pull.head.startswith(command.head):
        raise CommandRefused(replies.moved(pull.head))
    needs_proof = command.verb == "merge" and not command.head
    if needs_proof and not context.forge.was_pushed_before(pull, comment):
        raise CommandRefused(replies.unpinned(pull.head))
    if context.forge.retargeted_at(pull.number) >= comment.created:
        raise CommandRefused(replies.RETARGETED)
