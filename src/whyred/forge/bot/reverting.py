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
    title, message = f'Revert "{pull.title}"', _message(ticket, pull, commits)
    ours = [each for each in context.forge.own_issues() if each.body.startswith(marker)]
    undoing = context.forge.pull(ours[0].number) if ours else None
    if context.is_overdue(ticket) and not (undoing and undoing.state == "merged"):
        left = f" It is in #{undoing.number}." if undoing else ""
        raise CommandRefused(f"The revert has not merged within {context.rules.timeout}.{left}")
    if not undoing:
        made = context.mirror.reverted(
            target_tip(context, pull), commits, storable(f"{title}\n\n{message}"), ticket.at
        )
        if not made:
            raise CommandRefused("Nothing of it is left to revert.")
        ticket = tickets.report(ticket, replies.reverting(pull.landed), candidate=made)
        branch, body = f"whyred/revert-{ticket.id}", f"{marker}\n\n{replies.revert_body(ticket)}"
        old = context.mirror.tip(branch)
        context.do(
            f"push {short(made)} to {branch}",
            pull.number,
            lambda: context.mirror.push(made, branch, old),
        )
        try:
            undoing = context.do(
                "open its revert",
                pull.number,
                lambda: context.forge.open_pull(branch, pull.target, title, body),
            )
        except PullCreationForbidden:
            url = context.forge.new_pull_link(branch, pull.target)
            raise CommandRefused(replies.revert_unopened(url)) from None
    if undoing and undoing.state != "merged":
        subject = f"{title} (#{undoing.number})"
        undoing = _land(context, tickets, ticket, undoing, commits, subject, message)
    if not undoing:
        return ticket
    done = undoing
    if context.mirror.tip(done.branch) == done.head:
        with suppress(ForgeError):
            what = f"delete {done.branch}"
            context.do(what, pull.number, lambda: context.mirror.push("", done.branch, done.head))
    return tickets.end(ticket, "reverted", replies.reverted(pull, done), landed=done.landed)


def _land(
    context: BotContext,
    tickets: TicketStore,
    ticket: Ticket,
    undoing: Pull,
    commits: list[str],
    title: str,
    message: str,
) -> Pull | None:
    """It needs no approval, so it must hold the revert and nothing else."""
    context.mirror.obtain(undoing.head)
    base = context.mirror.fork_point(undoing.head, target_tip(context, undoing))
    again = context.mirror.reverted(base, commits, "Again", ticket.at) or base
    try:
        if undoing.state != "open" or context.mirror.log("%T", "-1", again) != context.mirror.log(
            "%T", "-1", undoing.head
        ):
            raise CommandRefused("It was closed or changed meanwhile.")
        head = CheckSnapshot(undoing.head, 0)
        triage_comment.set_status(context, undoing, head, "success", replies.revert_for(ticket))
        return land(context, undoing, title, message).merged
    except BlockedByProtection:  # Its checks or reviews may still come.
        return None
    except CommandRefused as refusal:
        tickets.save(ticket, candidate="")  # Its status no longer comes from this command.
        triage_comment.refresh(context, tickets, context.forge.pull(undoing.number))
        raise CommandRefused(
            f"The revert is in #{undoing.number}, which has not merged. {refusal}"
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
    mirror.obtain(pull.head)
    identity, count = "%at %ae %s", context.forge.commit_count(pull.number)
    own = set(mirror.log(identity, f"-{count}", pull.head))
    line = [
        each.split(" ", 1)
        for each in mirror.log(f"%H {identity}", "--first-parent", f"-{count}", pull.landed)
    ]
    return [commit for commit, _ in takewhile(lambda each: each[1] in own, line)] or [pull.landed]


def _message(ticket: Ticket, pull: Pull, commits: list[str]) -> str:
    """Triage reads its first lines, so as not to take the reverted code for a flake."""
    reverts = "".join(f"This reverts commit {commit}.\n" for commit in commits)
    return (
        f"{reverts}\n{ticket.command.reason}\n\nReverts: {pull.link}\n"
        f"Revert-class: {ticket.command.kind}\nReverted-by: {ticket.user}"
    )
