"""Apply trunk's merge rules to a pull request, for both its status and its merge."""

from functools import cache, cached_property

from msgspec.structs import replace

from whyred.core.setting_tables import MergeRule
from whyred.forge.bot import rebasing
from whyred.forge.bot.assessment import assess
from whyred.forge.bot.context import BotContext, CommandRefused
from whyred.forge.bot.merge_rules import (
    Approval,
    Decision,
    Waiver,
    decide,
    skipped_after_failure,
    waiver,
)
from whyred.forge.bot.model import Assessment, Ticket
from whyred.forge.bot.render import replies
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import FAILURES, CheckSnapshot, Pull
from whyred.forge.protocol import ForgeError

MOST_RERUNS = 3  # For one build. The forge counts them, so a lost store changes nothing.


class MergeEvaluator:
    """Decides on one pull request. `ticket` is its merge command, which may waive failures."""

    def __init__(
        self, context: BotContext, tickets: TicketStore, pull: Pull, ticket: Ticket | None = None
    ) -> None:
        self.context, self.tickets, self.pull, self.ticket = context, tickets, pull, ticket
        context.mirror.fetch_commit(pull.head)
        self.tip = rebasing.target_tip(context, pull)
        self.paths = context.mirror.changed_paths(pull.head, self.tip)

    def decide(self, found: Assessment, *, skips_checks: bool = False) -> Decision:
        """Decide on the head or on a merged result. This may rerun a job."""
        is_forced = skips_checks or bool(self.ticket and self.ticket.command.is_forced)
        rules, waived = self.context.rules.rules, set() if is_forced else self._waived
        decision = decide(rules, self.paths, self._approval, found, waived, is_forced=is_forced)
        return _request_reruns(self.context, self.pull.number, found.snapshot, decision)

    @cached_property
    def _approval(self) -> Approval:
        """Ask the forge only for what can matter, because a sweep covers many pull requests."""
        forge, pull = self.context.forge, self.pull
        may_write = cache(forge.may_write)

        @cache
        def may_approve(user: str, rule: MergeRule) -> bool:
            if not rule.approvers:
                return may_write(user)
            names = [name.removeprefix("@").lower() for name in rule.approvers]
            teams = (name for name in names if "/" in name)
            return user.lower() in names or any(forge.is_member(team, user) for team in teams)

        reviews, since, commits = forge.reviews(pull), 0.0, {pull.head}
        if any(each.kind == "approval" for each in reviews):
            since = forge.retargeted_at(pull.number)
            commits = rebasing.equivalent_heads(self.context, self.tickets, pull)
        needs_none = any(not rule.approvals for rule in self.context.rules.rules)
        fewest = needs_none and not may_write(self.ticket.user if self.ticket else pull.author)
        return Approval(reviews, pull.head, commits, since, pull.author, may_approve, int(fewest))

    @cached_property
    def _waived(self) -> set[Waiver]:
        """Return the failures that had ended when `merge -i` was given, to the whole second."""
        if not (self.ticket and self.ticket.command.ignores):
            return set()
        context, until = self.context, self.ticket.at + 1
        context.mirror.fetch_commit(self.ticket.head)
        now = context.snapshot(replace(self.pull.as_head(), commit=self.ticket.head))
        then = replace(now, checks=tuple(each for each in now.checks if 0 < each.ended < until))
        done = context.evidence(now, self.pull.target).until(until).triage()
        failures = assess(done, then, context.settings.triage).triage.failures
        return {waiver(each) for each in (*failures, *skipped_after_failure(done, then))}


def with_verdict(
    context: BotContext, tickets: TicketStore, pull: Pull, found: Assessment
) -> Assessment:
    """Return `found` with the verdict that a `merge` would get now."""
    reverts = (each for each in tickets.open() if each.command.verb == "revert" and not each.result)
    if revert := next((each for each in reverts if each.candidate == pull.head), None):
        return replace(found, verdict="success", remark=replies.revert_for(revert))
    merges = [
        each
        for each in tickets.on(pull.number)
        if each.command.verb == "merge"
        and (each.last_head, each.target) == (pull.head, pull.target)
    ]
    landing = next((each for each in merges if each.is_landing and not each.result), None)
    try:
        decision = MergeEvaluator(context, tickets, pull, landing).decide(found)
    except CommandRefused as refusal:
        return replace(found, verdict="failure", remark=str(refusal))
    rejections = [each.rejection for each in merges if each.rejection]
    if rejections and not landing and decision.state != "failure":
        is_retried = not merges[-1].result
        return replace(found, verdict="pending" if is_retried else "failure", remark=rejections[-1])
    return with_decision(found, decision, landing)


def with_decision(found: Assessment, decision: Decision, ticket: Ticket | None) -> Assessment:
    remarks = [decision.why, decision.unapproved]
    if ticket and decision.answer == "go" and (decision.overridden or decision.waiting):
        remarks = [replies.decided(ticket)]
    remark = " ".join(filter(None, remarks))
    return replace(found, waiting=decision.waiting, verdict=decision.state, remark=remark)


def _request_reruns(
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
        context.perform(f"rerun {job}", number, lambda: builds.rerun(check))
    except ForgeError as error:
        if not error.is_refusal:
            raise
        return False
    context.rerun_builds.add(check.build)
    return True
