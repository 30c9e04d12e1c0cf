"""Advance a merge. Each step starts from what the forge shows, so it may stop anywhere."""

import re
import time
from collections.abc import Iterable
from typing import Any

from whyred.ci.triage.model import Triaged
from whyred.core.markdown import code
from whyred.forge.bot import rebasing, triage_comment
from whyred.forge.bot.admission import admit_new
from whyred.forge.bot.context import BotContext, CommandRefused, MergeRejected
from whyred.forge.bot.evaluation import MergeEvaluator, with_decision
from whyred.forge.bot.landing import land
from whyred.forge.bot.merge_rules import Decision
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.queue import testing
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
    if ticket.awaits_approval and not context.forge.reviews(pull):  # This saves many requests.
        return ticket
    evaluator = MergeEvaluator(context, tickets, pull, ticket)
    found, tip = context.assess(pull.as_head(), pull.target), evaluator.tip
    must_rebase = ticket.command.rebases and ticket.rebased != pull.head
    decision = _decide(evaluator, ticket, found, skips_checks=must_rebase)
    if decision.unapproved:  # Nothing is pushed either.
        progress = replies.unapproved(pull.head, decision.unapproved)
        return tickets.report(ticket, progress, awaits_approval=True, is_ready=False, candidate="")
    if ticket.awaits_approval:
        ticket = tickets.save(ticket, awaits_approval=False, approved_at=time.time())
    if must_rebase:
        if (ticket := rebasing.rebase(context, tickets, ticket, pull)).rebased != pull.head:
            return ticket
        decision = _decide(evaluator, ticket, found)
    if ticket.is_queued:
        return _follow_queue(context, tickets, ticket)
    if decision.answer == "wait":
        facts = _audit_fields(decision, found) | {"is_ready": False, "candidate": ""}
        return tickets.report(ticket, replies.waiting(pull.head), **facts)
    if (merged := _merged_result(evaluator, ticket)) != tip:
        ticket, may_merge = testing.advance(evaluator, ticket, found, merged)
        if not may_merge:
            return ticket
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
    progress, since = replies.landing(pull.head, done.delay), ticket.delayed_at or time.time()
    return tickets.report(ticket, progress, delay=done.delay, delayed_at=since)


def landed(tickets: TicketStore, ticket: Ticket, pull: Pull) -> Ticket:
    if ticket.is_landing and pull.head == ticket.last_head:
        return tickets.end(ticket, "merged", replies.merged(ticket, pull), landed=pull.landed)
    return tickets.end(ticket, "answered", replies.merged_already(pull))


def _decide(
    evaluator: MergeEvaluator, ticket: Ticket, found: Assessment, *, skips_checks: bool = False
) -> Decision:
    """Raise CommandRefused for what no wait can mend. A forced merge is for now, or never."""
    decision, head = evaluator.decide(found, skips_checks=skips_checks), evaluator.pull.head
    may_wait = not (decision.has_objection or ticket.command.is_forced or ticket.is_landing)
    if decision.unapproved and not may_wait:
        raise CommandRefused(replies.blocked(decision.unapproved, (), found, head))
    if decision.checks == "refuse":
        raise CommandRefused(replies.blocked(decision.why, decision.blocking, found, head))
    return decision


def _merged_result(evaluator: MergeEvaluator, ticket: Ticket) -> str:
    """Merge locally, even if the result will not be tested, to find conflicts and bad settings."""
    mirror, head = evaluator.context.mirror, evaluator.pull.head
    try:
        candidate = mirror.merged(evaluator.tip, head, "Try it", ticket.at)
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
