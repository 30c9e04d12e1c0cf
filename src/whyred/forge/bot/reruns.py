"""Rerun the jobs whose flaky tests have not passed on a commit yet."""

from dataclasses import replace

from whyred.forge.bot.context import BotContext
from whyred.forge.bot.merge_rules import Decision
from whyred.forge.bot.render import replies
from whyred.forge.model import FAILURES, CheckSnapshot
from whyred.forge.protocol import ForgeError

MOST_RERUNS = 3  # Of one build; the forge counts them, so a lost store does not reset the count.


def arrange(
    context: BotContext, number: int, snapshot: CheckSnapshot, decision: Decision
) -> Decision:
    """Return a decision that waits for the reruns, or that refuses if a person must start one."""
    if not (jobs := list(dict.fromkeys(each.job for each in decision.unproven))):
        return decision
    if left := [job for job in jobs if not _rerun(context, number, snapshot, job)]:
        stuck = tuple(each for each in decision.unproven if each.job in left)
        return replace(decision, checks="refuse", why=replies.must_rerun(left), blocking=stuck)
    waiting = tuple(dict.fromkeys((*decision.waiting, *jobs)))
    return replace(decision, why=replies.rerunning(jobs), waiting=waiting)


def _rerun(context: BotContext, number: int, snapshot: CheckSnapshot, job: str) -> bool:
    """Return whether a rerun has been requested, or can be once its build has ended."""
    legs = [each for each in snapshot.checks if each.name == job and each.build]
    if not (legs and (builds := context.forge.builds)):
        return False
    check = max(legs, key=lambda each: each.conclusion in FAILURES)
    build = [each for each in snapshot.checks if each.build == check.build]
    if check.build in context.rerun_builds or any(each.conclusion == "pending" for each in build):
        return True
    if max(each.attempt for each in build) > MOST_RERUNS:
        return False
    try:
        context.do(f"rerun {job}", number, lambda: builds.rerun(check))
    except ForgeError as error:
        if not error.is_refusal:
            raise
        return False
    context.rerun_builds.add(check.build)
    return True
