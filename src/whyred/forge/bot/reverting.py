"""Take a merged pull request back out, through a pull request, so that branch protection holds."""

from contextlib import suppress
from itertools import takewhile

from whyred.ci.triage.model import short
from whyred.core import git
from whyred.forge.bot import triage_comment
from whyred.forge.bot.context import BlockedByProtection, BotContext, CommandRefused
from whyred.forge.bot.landing import land
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.rebasing import target_tip
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import CheckSnapshot, Pull
from whyred.forge.protocol import ForgeError, PullCreationForbidden
from whyred.reports.signatures import storable


def revert(context: BotContext, tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    if pull.state != "merged":
        raise CommandRefused("It has not been merged.")
    marker, commits = f"<!-- whyred revert {ticket.id} -->", _landed_commits(context, pull)
    title, message = f'Revert "{pull.title}"', _commit_message(ticket, pull, commits)
    ours = [each for each in context.forge.own_issues() if each.body.startswith(marker)]
    revert_pull = context.forge.pull(ours[0].number) if ours else None
    if context.is_overdue(ticket) and not (revert_pull and revert_pull.state == "merged"):
        left = f" It is in #{revert_pull.number}." if revert_pull else ""
        raise CommandRefused(f"The revert has not merged within {context.rules.timeout}.{left}")
    if not revert_pull:
        made = context.mirror.reverted(
            target_tip(context, pull), commits, storable(f"{title}\n\n{message}"), ticket.at
        )
        if not made:
            raise CommandRefused("Nothing of it is left to revert.")
        ticket = tickets.report(ticket, replies.reverting(pull.landed), candidate=made)
        branch, body = f"whyred/revert-{ticket.id}", f"{marker}\n\n{replies.revert_body(ticket)}"
        old = context.mirror.tip(branch)
        context.perform(
            f"push {short(made)} to {branch}",
            pull.number,
            lambda: context.mirror.push(made, branch, old),
        )
        try:
            revert_pull = context.perform(
                "open its revert",
                pull.number,
                lambda: context.forge.open_pull(branch, pull.target, title, body),
            )
        except PullCreationForbidden:
            url = context.forge.new_pull_link(branch, pull.target)
            raise CommandRefused(replies.revert_unopened(url)) from None
    if revert_pull and revert_pull.state != "merged":
        subject = f"{title} (#{revert_pull.number})"
        revert_pull = _land(context, tickets, ticket, revert_pull, commits, subject, message)
    if not revert_pull:
        return ticket
    done = revert_pull
    if context.mirror.tip(done.branch) == done.head:
        with suppress(ForgeError):
            what = f"delete {done.branch}"
            context.perform(
                what, pull.number, lambda: context.mirror.push("", done.branch, done.head)
            )
    return tickets.end(ticket, "reverted", replies.reverted(pull, done), landed=done.landed)


def _land(
    context: BotContext,
    tickets: TicketStore,
    ticket: Ticket,
    revert_pull: Pull,
    commits: list[str],
    title: str,
    message: str,
) -> Pull | None:
    """It needs no approval, so it must hold the revert and nothing else."""
    context.mirror.fetch_commit(revert_pull.head)
    base = context.mirror.fork_point(revert_pull.head, target_tip(context, revert_pull))
    again = context.mirror.reverted(base, commits, "Again", ticket.at) or base
    try:
        if revert_pull.state != "open" or context.mirror.log(
            "%T", "-1", again
        ) != context.mirror.log("%T", "-1", revert_pull.head):
            raise CommandRefused("It was closed or changed meanwhile.")
        head = CheckSnapshot(revert_pull.head, 0)
        triage_comment.set_status(context, revert_pull, head, "success", replies.revert_for(ticket))
        return land(context, revert_pull, title, message).merged
    except BlockedByProtection:  # Its checks or reviews may still come.
        return None
    except CommandRefused as refusal:
        tickets.save(ticket, candidate="")  # Its status no longer comes from this command.
        triage_comment.refresh(context, tickets, context.forge.pull(revert_pull.number))
        raise CommandRefused(
            f"The revert is in #{revert_pull.number}, which has not merged. {refusal}"
        ) from None


def _landed_commits(context: BotContext, pull: Pull) -> list[str]:
    """Newest first. A merge or a squash is one, and a rebase is as many as it had."""
    path, mirror = context.mirror.path, context.mirror
    if not git.resolved(path, pull.landed):
        context.fetch()
    if not (pull.landed and git.is_ancestor(path, pull.landed, target_tip(context, pull))):
        raise CommandRefused("What it landed is not on that branch.")
    if git.resolved(path, f"{pull.landed}^2"):
        return [pull.landed]
    mirror.fetch_commit(pull.head)
    identity, count = "%at %ae %s", context.forge.commit_count(pull.number)
    own = set(mirror.log(identity, f"-{count}", pull.head))
    line = [
        each.split(" ", 1)
        for each in mirror.log(f"%H {identity}", "--first-parent", f"-{count}", pull.landed)
    ]
    return [commit for commit, _ in takewhile(lambda each: each[1] in own, line)] or [pull.landed]


def _commit_message(ticket: Ticket, pull: Pull, commits: list[str]) -> str:
    """Triage reads its first lines, so as not to take the reverted code for a flake."""
    reverts = "".join(f"This reverts commit {commit}.\n" for commit in commits)
    return (
        f"{reverts}\n{ticket.command.reason}\n\nReverts: {pull.link}\n"
        f"Revert-class: {ticket.command.kind}\nReverted-by: {ticket.user}"
    )
