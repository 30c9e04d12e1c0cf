"""Take a merge through the queue, once its own checks and approvals allow it."""

import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from whyred.forge.bot.context import MergeRejected
from whyred.forge.bot.evaluation import MOST_RERUNS, MergeEvaluator
from whyred.forge.bot.merge_rules import Decision
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.queue import branches, rules
from whyred.forge.bot.queue.branches import Member
from whyred.forge.bot.render import replies
from whyred.forge.model import Head
from whyred.forge.protocol import ForgeError

LONGEST_SILENCE = 1800  # Seconds, after which we take it that filters have left out every job
MOST_REMEMBERED, LONGEST_NAME = 20, 300


@dataclass(frozen=True)
class _Run:
    """CI on a batch, up to one of its pull requests."""

    result: rules.Result
    found: Assessment
    decision: Decision

    @property
    def failures(self) -> tuple[str, ...]:
        """Return names by which to know them again. A known flake proves nothing by recurring."""
        own = (each for each in self.decision.blocking if each.ruling.kind != "flaky")
        return tuple((each.test or each.job)[:LONGEST_NAME] for each in own)[:MOST_REMEMBERED]


def advance(evaluator: MergeEvaluator, ticket: Ticket, own: Assessment) -> tuple[Ticket, bool]:
    """Return the ticket, and whether it may merge now. Raise MergeRejected if it breaks CI."""
    context, tickets, target = evaluator.context, evaluator.tickets, ticket.target
    if context.rules.test_merge is False or ticket.command.is_forced or ticket.is_untested:
        return ticket, True
    if context.rules.test_merge is None:
        if context.forge.merge_queue and context.forge.merge_queue.is_required(target):
            return ticket, True
        if branches.has_ci(context, target) is False:
            _show_to_ci(evaluator, ticket)
            return tickets.save(ticket, is_ready=False, is_untested=True), True
    ticket = tickets.save(ticket, is_ready=True)
    batch = branches.current_batch(context, tickets, target)
    if not (batch and batch[0].ticket.id == ticket.id):
        return ticket, False
    runs = _runs(evaluator, batch, own)
    first, results = runs[0], [each.result if each else None for each in runs]
    is_alike = first and not set(first.failures).isdisjoint(ticket.failures)
    step = rules.next_step(
        results, has_failed_alike=bool(is_alike) or ticket.retests >= MOST_RERUNS
    )
    if step == "reject" and first:
        why = replies.blocked(first.decision.why, first.decision.blocking, first.found, "")
        raise MergeRejected(why, replies.rejected(ticket.candidate))
    if step == "split":
        _give_up_batch(evaluator, batch, runs)
    if step != "merge":
        return tickets.known[ticket.id], False
    context.fetch()
    passed = next(each for each in runs if each and each.result == "passed")
    ticket = tickets.save(ticket, absent=passed.decision.waiting[:MOST_REMEMBERED])
    return ticket, context.mirror.tip(target) == evaluator.tip  # Otherwise it is tested again.


def _show_to_ci(evaluator: MergeEvaluator, ticket: Ticket) -> None:
    """Push a merge that will not wait, so that the next one can see if CI has been turned on."""
    context, text = evaluator.context, branches.message(ticket, False)
    made = context.mirror.merged(evaluator.tip, evaluator.pull.head, text, time.time())
    with suppress(ForgeError):
        context.push(made, branches.name(ticket.target), ticket.pull)


def _runs(evaluator: MergeEvaluator, batch: list[Member], own: Assessment) -> list[_Run | None]:
    """Look at the longest parts first, because none needs a look once a longer one has passed."""
    context, target = evaluator.context, evaluator.pull.target
    base = context.snapshot(Head(own.triage.base or evaluator.tip, target), may_reuse=True)
    whole = Head(context.mirror.tip(branches.name(target)) or "", branches.name(target))
    on_whole, usual = context.snapshot(whole).names, own.snapshot.names & base.names
    runs: list[_Run | None] = [None] * len(batch)
    for n, member in reversed(list(enumerate(batch))):
        if member.branch:
            head = Head(member.ticket.candidate, member.branch)
            runs[n] = run = _run_on(evaluator, head, usual, on_whole)
            if run and run.result == "passed":
                break
    return runs


def _run_on(
    evaluator: MergeEvaluator, head: Head, usual: set[str], on_whole: set[str]
) -> _Run | None:
    """Wait for the `usual` jobs. Return None for a part on whose branch CI does not run in full."""
    context = evaluator.context
    found = context.assess(head, evaluator.pull.target)
    shown, age = found.snapshot.names, branches.age(context, head.commit)
    found = replace(found, waiting=(*found.waiting, *sorted((usual | on_whole) - shown)))
    decision = evaluator.decide(found)
    if decision.answer != "wait":
        return _Run("passed" if decision.answer == "go" else "failed", found, decision)
    is_busy = found.snapshot.pending or decision.blocking or decision.unproven
    if not is_busy and age >= branches.CI_STARTS_WITHIN:
        if on_whole - shown:
            return None
        # Unless the settings insist, jobs that do not run on this branch do not hold it up.
        if context.rules.test_merge is None and (shown or age > LONGEST_SILENCE):
            return _Run("passed", found, decision)
    return _Run("pending", found, decision)


def _give_up_batch(evaluator: MergeEvaluator, batch: list[Member], runs: list[_Run | None]) -> None:
    """Note on each ticket how the runs with it have failed. The next batch is then split."""
    for n, (member, own_run) in enumerate(zip(batch, runs, strict=True)):
        ticket, seen = member.ticket, [name for run in runs[n:] if run for name in run.failures]
        evaluator.tickets.report(
            ticket,
            replies.queued(ticket.last_head),
            candidate="",
            is_suspect=True,
            failures=tuple(dict.fromkeys([*seen, *ticket.failures]))[:MOST_REMEMBERED],
            retests=ticket.retests + bool(own_run and not n),
            is_alone=ticket.is_alone or bool(member.branch and not (own_run or n)),
        )
