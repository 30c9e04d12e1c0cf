"""Revert a merged pull request. That takes a pull request too, so branch protection applies."""

from contextlib import suppress
from functools import partial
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
    forge, mirror, commits = context.forge, context.mirror, _landed_commits(context, pull)
    title, message = f'Revert "{pull.title}"', _commit_message(ticket, pull, commits)
    ours = [each for each in forge.own_issues() if each.body.startswith(_marker(ticket))]
    revert_pull = forge.pull(ours[0].number) if ours else None
    if context.is_overdue(ticket) and not (revert_pull and revert_pull.state == "merged"):
        left = f" It is in #{revert_pull.number}." if revert_pull else ""
        raise CommandRefused(f"The revert has not merged within {context.rules.timeout}.{left}")
    if not revert_pull:
        tip, text = target_tip(context, pull), storable(f"{title}\n\n{message}")
        if not (made := mirror.reverted(tip, commits, text, ticket.at)):
            raise CommandRefused("Nothing of it is left to revert.")
        ticket = tickets.report(ticket, replies.reverting(pull.landed), candidate=made)
        revert_pull = _open(context, ticket, pull, title)
    if revert_pull and revert_pull.state != "merged":
        subject = f"{title} (#{revert_pull.number})"
        revert_pull = _land(context, tickets, ticket, revert_pull, commits, subject, message)
    if not revert_pull:
        return ticket
    if mirror.tip(branch := revert_pull.branch) == revert_pull.head:
        with suppress(ForgeError):
            delete = partial(mirror.push, "", branch, revert_pull.head)
            context.perform(f"delete {branch}", pull.number, delete)
    reply = replies.reverted(pull, revert_pull)
    return tickets.end(ticket, "reverted", reply, landed=revert_pull.landed)


def _open(context: BotContext, ticket: Ticket, pull: Pull, title: str) -> Pull | None:
    """Push the revert's commit, and open its pull request. Return None in a dry run."""
    branch = f"whyred/revert-{ticket.id}"
    body = f"{_marker(ticket)}\n\n{replies.revert_body(ticket)}"
    push = partial(context.mirror.push, ticket.candidate, branch, context.mirror.tip(branch))
    context.perform(f"push {short(ticket.candidate)} to {branch}", pull.number, push)
    try:
        open_pull = partial(context.forge.open_pull, branch, pull.target, title, body)
        return context.perform("open its revert", pull.number, open_pull)
    except PullCreationForbidden:
        url = context.forge.new_pull_link(branch, pull.target)
        raise CommandRefused(replies.revert_unopened(url)) from None


def _marker(ticket: Ticket) -> str:
    return f"<!-- whyred revert {ticket.id} -->"


def _land(
    context: BotContext,
    tickets: TicketStore,
    ticket: Ticket,
    revert_pull: Pull,
    commits: list[str],
    title: str,
    message: str,
) -> Pull | None:
    """Merge the revert. It needs no approval, so check that it holds nothing else."""
    context.mirror.fetch_commit(revert_pull.head)
    base = context.mirror.fork_point(revert_pull.head, target_tip(context, revert_pull))
    again = context.mirror.reverted(base, commits, "Again", ticket.at) or base
    expected, actual = (context.mirror.log("%T", "-1", each) for each in (again, revert_pull.head))
    try:
        if revert_pull.state != "open" or actual != expected:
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
    """Return the commits that landed, newest first. Only a rebase lands more than one."""
    path, mirror = context.mirror.path, context.mirror
    if not git.resolved(path, pull.landed):
        context.fetch()
    if not (pull.landed and git.is_ancestor(path, pull.landed, target_tip(context, pull))):
        raise CommandRefused("Its merged commit is not on its target branch.")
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
    """Return the commit's body. Triage reads its first lines to tell a revert from a flake."""
    reverts = "".join(f"This reverts commit {commit}.\n" for commit in commits)
    return (
        f"{reverts}\n{ticket.command.reason}\n\nReverts: {pull.link}\n"
        f"Revert-class: {ticket.command.kind}\nReverted-by: {ticket.user}"
    )
