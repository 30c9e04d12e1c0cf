"""Take a merge through the queue, once its own checks and approvals allow it."""

import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from whyred.forge.bot.context import CommandRefused, MergeRejected
from whyred.forge.bot.evaluation import MOST_RERUNS, MergeEvaluator
from whyred.forge.bot.merge_rules import Decision, waiver
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.queue import branches, rules
from whyred.forge.bot.queue.branches import Member
from whyred.forge.bot.red_trunk import is_revert_due
from whyred.forge.bot.render import replies
from whyred.forge.model import Head
from whyred.forge.protocol import ForgeError

LONGEST_SILENCE = 1800  # Seconds, after which we no longer wait for a first job
LONGEST_DELAY = 600  # For which the forge may keep the others waiting
MOST_REMEMBERED, LONGEST_NAME = 20, 300
BY_CHANCE = ("flaky", "infra", "cancelled")


@dataclass(frozen=True)
class _Run:
    """CI on a batch, up to one of its pull requests."""

    result: rules.Result
    found: Assessment
    decision: Decision
    absent: tuple[str, ...] = ()  # The usual jobs that did not run

    @property
    def is_silent(self) -> bool:
        return not self.found.snapshot.names

    @property
    def failures(self) -> tuple[str, ...]:
        """Return names by which to know them again, except for those that recur by chance."""
        own = (each for each in self.decision.blocking if each.ruling.kind not in BY_CHANCE)
        return tuple(" ".join(waiver(each))[:LONGEST_NAME] for each in own)[:MOST_REMEMBERED]


def advance(
    evaluator: MergeEvaluator, ticket: Ticket, own: Assessment, merged: str
) -> tuple[Ticket, bool]:
    """Return the ticket, and whether it may land as `merged`. Raise MergeRejected if CI objects."""
    context, tickets, target = evaluator.context, evaluator.tickets, ticket.target
    if ticket.command.is_forced:
        return ticket, True
    if is_revert_due(context, target):
        return tickets.report(ticket, replies.REVERT_FIRST, is_ready=False, candidate=""), False
    if context.rules.test_merge is False or ticket.is_untested:
        return ticket, True
    if context.rules.test_merge is None and not ticket.failed_jobs:
        if context.forge.merge_queue and context.forge.merge_queue.is_required(target):
            return ticket, True
        if branches.has_ci(context, target) is False:
            _show_to_ci(evaluator, ticket)
            return tickets.save(ticket, is_ready=False, is_untested=True), True
    ticket = tickets.save(ticket, is_ready=True)
    batch = branches.current_batch(context, tickets, target)
    if not (batch and batch[0].ticket.id == ticket.id):
        return ticket, False
    # It merges differently once a pull request that it builds on has been squashed.
    if not context.mirror.has_same_files(merged, ticket.candidate):
        return tickets.save(ticket, candidate=""), False
    is_stuck = ticket.delay and ticket.delayed_at < time.time() - LONGEST_DELAY
    if is_stuck and any(
        t.target == target and t != ticket for t in branches.waiting(context, tickets)
    ):
        raise CommandRefused(replies.holds_up_queue(ticket.delay))
    runs = _runs(evaluator, batch, own)
    # CI may be down. Silence is a pass only if the pull request's own jobs saw the same files.
    is_silent = any(run and run.result == "passed" and run.is_silent for run in runs)
    is_behind = is_silent and not context.mirror.has_same_files(merged, evaluator.pull.head)
    if is_behind and own.snapshot.names:
        raise CommandRefused(replies.NO_JOB_STARTED)
    return _take_step(evaluator, batch, runs)


def _take_step(
    evaluator: MergeEvaluator, batch: list[Member], runs: list[_Run | None]
) -> tuple[Ticket, bool]:
    context, tickets, ticket = evaluator.context, evaluator.tickets, batch[0].ticket
    first, results = runs[0], [each.result if each else None for each in runs]
    is_alike = bool(first and set(first.failures) & set(ticket.failures))
    step = rules.next_step(results, has_failed_alike=is_alike or ticket.retests >= MOST_RERUNS)
    if step == "reject" and first:
        why = replies.blocked(first.decision.why, first.decision.blocking, first.found, "")
        raise MergeRejected(why, replies.rejected(ticket.candidate))
    if step == "split":
        _give_up_batch(evaluator, batch, runs)
    if step != "merge":
        return tickets.known[ticket.id], False
    context.fetch()
    passed = next(each for each in runs if each and each.result == "passed")
    ticket = tickets.save(ticket, absent=passed.absent[:MOST_REMEMBERED])
    return ticket, context.mirror.tip(ticket.target) == evaluator.tip  # Or it is tested again.


def _show_to_ci(evaluator: MergeEvaluator, ticket: Ticket) -> None:
    """Push a merge that will not wait, so that the next one can see if CI has been turned on."""
    context, text = evaluator.context, branches.message(ticket, False)
    last = context.mirror.tip(branches.name(ticket.target))
    if last and context.mirror.age(last) < branches.CI_STARTS_WITHIN:  # CI may yet start on that.
        return
    made = context.mirror.merged(evaluator.tip, evaluator.pull.head, text, time.time())
    with suppress(ForgeError):
        branches.put(context, made, branches.name(ticket.target), ticket)


def _runs(evaluator: MergeEvaluator, batch: list[Member], own: Assessment) -> list[_Run | None]:
    """Look at the longest parts first, because none needs a look once a longer one has passed."""
    context, target = evaluator.context, evaluator.pull.target
    base = context.snapshot(Head(own.triage.base or evaluator.tip, target), may_reuse=True)
    whole = Head(context.mirror.tip(branches.name(target)) or "", branches.name(target))
    on_whole, usual = context.snapshot(whole).names, own.snapshot.started & base.started
    failed = {job for each in batch for job in each.ticket.failed_jobs}
    runs: list[_Run | None] = [None] * len(batch)
    for n, member in reversed(list(enumerate(batch))):
        if member.branch:
            head = Head(member.ticket.candidate, member.branch)
            runs[n] = run = _run_on(evaluator, head, usual, on_whole, failed)
            if run and run.result == "passed":
                break
    return runs


def _run_on(
    evaluator: MergeEvaluator, head: Head, usual: set[str], on_whole: set[str], failed: set[str]
) -> _Run | None:
    """Return None for a part of the batch on whose branch CI does not run in full.

    The jobs are those that run on pull requests and trunk, on the whole batch, and that failed in
    the last batch.
    """
    context = evaluator.context
    found = context.assess(head, evaluator.pull.target)
    snapshot, shown = found.snapshot, found.snapshot.names
    found = replace(found, waiting=(*found.waiting, *sorted((usual | on_whole | failed) - shown)))
    decision = evaluator.decide(found)
    absent = tuple(sorted({*decision.waiting, *usual - snapshot.started}))
    if decision.answer != "wait":
        return _Run("passed" if decision.answer == "go" else "failed", found, decision, absent)
    # One job's end may start another.
    silence = min(
        [context.mirror.age(head.commit), *(time.time() - c.ended for c in snapshot.checks)]
    )
    is_busy = snapshot.pending or decision.blocking or decision.unproven
    if not is_busy and silence >= branches.CI_STARTS_WITHIN:
        if on_whole - shown:
            return None
        # Unless the settings insist, jobs that do not run on this branch do not hold it up.
        if (
            context.rules.test_merge is None
            and failed <= shown
            and (shown or silence > LONGEST_SILENCE)
        ):
            return _Run("passed", found, decision, absent)
    return _Run("pending", found, decision)


def _give_up_batch(evaluator: MergeEvaluator, batch: list[Member], runs: list[_Run | None]) -> None:
    """Note on each ticket how the runs with it have failed. The next batch is then split."""
    tickets, saved = evaluator.tickets, []
    for n, member in enumerate(batch):
        ticket, own = member.ticket, [run for run in runs[n:] if run]
        seen = dict.fromkeys([*(name for run in own for name in run.failures), *ticket.failures])
        jobs = {
            f.job for run in own for f in run.decision.blocking if f.job in run.found.snapshot.names
        }
        is_alone = bool(not n and member.branch and not runs[0])
        changes = (
            {"is_alone": True}
            if is_alone
            else {"is_suspect": True, "failed_jobs": (*sorted(jobs),)}
        )
        retests, failures = ticket.retests + bool(not n and runs[0]), (*seen,)[:MOST_REMEMBERED]
        saved.append(
            tickets.save(ticket, candidate="", retests=retests, failures=failures, **changes)
        )
    for ticket in saved:
        tickets.report_or_end(ticket, replies.queued(ticket.last_head))
