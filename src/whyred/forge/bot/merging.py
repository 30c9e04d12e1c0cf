"""Advance a merge. Each step starts from what the forge shows, so it may stop anywhere."""

import re
from collections.abc import Iterable
from typing import Any

from whyred.ci.triage.model import Triaged
from whyred.core.markdown import code
from whyred.forge.bot import queue, rebasing, triage_comment
from whyred.forge.bot.admission import admit_new
from whyred.forge.bot.context import BotContext, CommandRefused, MergeRejected
from whyred.forge.bot.evaluation import MergeEvaluator, with_decision
from whyred.forge.bot.landing import land
from whyred.forge.bot.merge_rules import Decision
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.render import replies
from whyred.forge.bot.settings import settings_error
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.mirror import MergeConflict
from whyred.forge.model import Pull
from whyred.reports.signatures import storable

MOST_RECORDED, LONGEST_BODY = 20, 10_000
_KEPT_LINES = re.compile(r"^This reverts commit [\da-f]{40}|^Co-authored-by: .+", re.M | re.I)


def merge(context: BotContext, tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    if pull.is_draft:
        raise CommandRefused("It is a draft.")
    evaluator, command = MergeEvaluator(context, tickets, pull, ticket), ticket.command
    found, tip = context.assess(pull.as_head(), pull.target), evaluator.tip
    if command.rebases and ticket.rebased != pull.head:
        _decide(evaluator, found, skips_checks=True)  # Without approval, nothing is pushed either.
        if (ticket := rebasing.rebase(context, tickets, ticket, pull)).rebased != pull.head:
            return ticket
    decision = _decide(evaluator, found)
    if ticket.is_queued:
        return _follow_queue(context, tickets, ticket)
    if decision.answer == "wait":
        return tickets.report(ticket, replies.waiting(pull.head), **_audit_fields(decision, found))
    candidate = _merged_result(evaluator, ticket)
    if context.rules.test_merge and not command.is_forced:
        if holder := queue.holder(context, tickets, ticket):
            return tickets.report(ticket, replies.queued(pull.head, holder.pull))
        ticket, tested = queue.test(context, tickets, ticket, candidate, found)
        if _decide(evaluator, tested).answer != "go":
            return ticket
        context.fetch()
        if context.mirror.tip(pull.target) != tip:  # The next step tests it again.
            return tickets.save(ticket, candidate="")
    # The turn may have been long, and a `cancel` may have come meanwhile.
    if pull.number in admit_new(context, tickets):
        return ticket
    if tickets.is_superseded(ticket):
        return tickets.end(ticket, "cancelled", replies.SUPERSEDED)
    progress, facts = replies.landing(pull.head, ticket.delay), _audit_fields(decision, found)
    ticket = tickets.report(ticket, progress, is_landing=True, **facts)
    # Branch protection may require our status, which must then say what we have decided.
    triage_comment.publish(context, pull, with_decision(found, decision, ticket))
    message = _commit_message(context, ticket, pull, tip)
    done = land(context, pull, f"{pull.title} (#{pull.number})", message)
    if done.merged:
        return landed(tickets, ticket, done.merged)
    if done.is_queued:
        return tickets.report(ticket, replies.enqueued(pull.head), is_queued=True, delay="")
    return tickets.report(ticket, replies.landing(pull.head, done.delay), delay=done.delay)


def landed(tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    if ticket.is_landing and pull.head == (ticket.rebased or ticket.head):
        return tickets.end(ticket, "merged", replies.merged(ticket, pull), landed=pull.landed)
    return tickets.end(ticket, "answered", replies.merged_already(pull))


def _decide(
    evaluator: MergeEvaluator, found: Assessment, *, skips_checks: bool = False
) -> Decision:
    decision, head = evaluator.decide(found, skips_checks=skips_checks), evaluator.pull.head
    if decision.unapproved:
        raise CommandRefused(replies.blocked(decision.unapproved, (), found, head))
    if decision.answer == "refuse":
        why = replies.blocked(decision.why, decision.blocking, found, head)
        if found.triage.commit == head:
            raise CommandRefused(why)
        raise MergeRejected(why, replies.rejected(found.triage.commit))
    return decision


def _merged_result(evaluator: MergeEvaluator, ticket: Ticket) -> str:
    """Merge locally, even if the result will not be tested, to find conflicts and bad settings."""
    mirror, head = evaluator.context.mirror, evaluator.pull.head
    try:
        candidate = mirror.merged(evaluator.tip, head, queue.message(ticket), ticket.at)
    except MergeConflict as conflict:
        raise MergeRejected(replies.conflict(conflict.paths), replies.CONFLICTS) from None
    if not ticket.command.is_forced and any(path.endswith(".toml") for path in evaluator.paths):
        with mirror.scratch(candidate) as folder:
            if mistake := settings_error(folder):
                why = replies.BREAKS_SETTINGS
                raise MergeRejected(f"{why}: {code(mistake)}", f"{why}.")
    return candidate


def _follow_queue(context: BotContext, tickets: TicketStore, ticket: Ticket) -> Ticket:
    if context.forge.merge_queue and context.forge.merge_queue.contains(ticket.pull):
        return ticket
    if (pull := context.forge.pull(ticket.pull)).state == "merged":
        return landed(tickets, ticket, pull)
    raise MergeRejected(replies.DEQUEUED, replies.DEQUEUED)


def _audit_fields(decision: Decision, found: Assessment) -> dict[str, Any]:
    def listed(failures: Iterable[Triaged]) -> tuple[str, ...]:
        return tuple(replies.failure_line(each) for each in failures)[:MOST_RECORDED]

    unrelated = (each for each in found.triage.failures if not each.blocks)
    return {
        "base": found.triage.base or "",
        "approvers": decision.approvers,
        "excused": listed(each for each in unrelated if each not in decision.overridden),
        "overridden": listed(decision.overridden),
        "pending": decision.waiting[:MOST_RECORDED] if decision.answer == "go" else (),
    }


def _commit_message(context: BotContext, ticket: Ticket, pull: Pull, tip: str) -> str:
    """Return the commit's body. It keeps the authors and reverts that a squash would lose."""
    commits = "--no-merges", f"{tip}..{pull.head}"
    authors = dict.fromkeys(context.mirror.log("Co-authored-by: %an <%ae>", *commits))
    kept = _KEPT_LINES.findall("\n".join(context.mirror.log("%B", *commits)))
    reverts, credits = ([k for k in kept if k.startswith("This") == side] for side in (True, False))
    trailers = [
        f"Pull-request: {pull.link}",
        f"Merged-by: {ticket.user}",
        *(f"Approved-by: {user}" for user in ticket.approvers),
        *([f"Forced: {ticket.command.reason}"] if ticket.command.is_forced else []),
        *dict.fromkeys([*(authors if len(authors) > 1 else ()), *credits]),
    ]
    parts = pull.body[:LONGEST_BODY].strip(), "\n".join(reverts), "\n".join(trailers)
    return storable("\n\n".join(filter(None, parts)))
