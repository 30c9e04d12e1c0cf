"""Revert a merged pull request. That takes a pull request too, so branch protection applies."""

import time
from contextlib import suppress
from functools import partial
from itertools import takewhile

from whyred.core import git
from whyred.forge.bot import triage_comment
from whyred.forge.bot.context import BlockedByProtection, BotContext, CommandRefused
from whyred.forge.bot.landing import land
from whyred.forge.bot.model import Ticket
from whyred.forge.bot.rebasing import target_tip
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import CheckSnapshot, Issue, Pull
from whyred.forge.protocol import ForgeError, PullCreationForbidden
from whyred.reports.signatures import storable

UNASKED = "<!-- whyred culprit "  # Starts the marker of a revert that no command asked for


def revert(context: BotContext, tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    if pull.state != "merged":
        raise CommandRefused("It has not been merged.")
    forge, mirror, commits = context.forge, context.mirror, landed_commits(context, pull)
    title, message = f'Revert "{pull.title}"', _commit_message(ticket, pull, commits)
    issues = forge.own_issues()
    ours = next((each for each in issues if each.body.startswith(_marker(ticket))), None)
    # The bot may have opened one by itself. This command then takes that over.
    earlier = unasked(
        [i for i in issues if i.is_pull and (ticket.is_adopting or not i.closed)], commits
    )
    revert_pull = forge.pull(found.number) if (found := ours or earlier) else None
    if revert_pull and not (ours or ticket.is_adopting):
        progress = replies.reverting(pull.landed)
        ticket = tickets.report(ticket, progress, candidate=revert_pull.head, is_adopting=True)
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
            context.push("", branch, pull.number)
    reply = replies.reverted(pull, revert_pull)
    return tickets.end(ticket, "reverted", reply, landed=revert_pull.landed)


def _open(context: BotContext, ticket: Ticket, pull: Pull, title: str) -> Pull | None:
    """Push the revert's commit, and open its pull request. Return None in a dry run."""
    branch = f"whyred/revert-{ticket.id}"
    body = f"{_marker(ticket)}\n\n{replies.revert_body(ticket)}"
    context.push(ticket.candidate, branch, pull.number)
    try:
        open_pull = partial(context.open_pull, branch, pull.target, title, body)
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
    try:
        if revert_pull.state != "open" or not holds_nothing_else(context, revert_pull, commits):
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


def holds_nothing_else(context: BotContext, revert_pull: Pull, commits: list[str]) -> bool:
    mirror = context.mirror
    mirror.fetch_commit(revert_pull.head)
    base = mirror.fork_point(revert_pull.head, target_tip(context, revert_pull))
    again = mirror.reverted(base, commits, "Again", time.time()) or base
    return mirror.has_same_files(again, revert_pull.head)


def unasked(issues: list[Issue], commits: list[str]) -> Issue | None:
    """Return what the bot has opened by itself about those commits."""
    return next((each for each in issues if each.body.startswith(UNASKED + commits[0])), None)


def reverted_lines(commits: list[str]) -> str:
    """Return a message's first lines, by which triage tells a revert from a flake."""
    return "".join(f"This reverts commit {commit}.\n" for commit in commits)


def landed_commits(context: BotContext, pull: Pull) -> list[str]:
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
    reverts = reverted_lines(commits)
    return (
        f"{reverts}\n{ticket.command.reason}\n\nReverts: {pull.link}\n"
        f"Revert-class: {ticket.command.kind}\nReverted-by: {ticket.user}"
    )
