"""Work with the forge's own merge queue, which waits for our status on each commit it tests."""

from whyred.forge.bot import evaluation, triage_comment
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import QueueEntry


def entries(context: BotContext) -> list[QueueEntry]:
    queue = context.forge.merge_queue
    return queue.entries(context.mirror.branches()) if queue else []


def refresh(context: BotContext, tickets: TicketStore, entry: QueueEntry) -> None:
    """Set the status of the entry's commit."""
    pull = context.forge.pull(entry.pull)
    if pull.state == "open" and pull.target == entry.target:
        found = context.assess(entry.head, pull.target)
        found = evaluation.with_verdict(context, tickets, pull, found)
        triage_comment.publish(context, pull, found)


def withdraw(context: BotContext, number: int) -> None:
    """Take a pull request out of the queue, which would otherwise go on to merge it."""
    if (queue := context.forge.merge_queue) and queue.contains(number):
        context.perform("take it out of the merge queue", number, lambda: queue.remove(number))
