"""One step of a merge. Each begins again from what the forge shows, so it may stop anywhere."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from msgspec.structs import replace

from whyred.bot import notice, queue, rebasing
from whyred.bot.admission import admit_new
from whyred.bot.desk import Desk, Refused
from whyred.bot.rules import mistake_in
from whyred.bot.tickets import Tickets
from whyred.forges.api import ForgeError
from whyred.model.bot import Assessment, MergeRule, Ticket
from whyred.model.forge import Pull
from whyred.model.triage import Triaged, short
from whyred.policy.assessment import assess
from whyred.policy.merging import Approval, Decision, Waiver, decide, waiver
from whyred.render import replies
from whyred.render.markdown import code
from whyred.render.notice import headline
from whyred.reports.signatures import storable

MOST_RECORDED, LONGEST_BODY = 20, 10_000
_KEPT = re.compile(r"^This reverts commit [\da-f]{40}|^Co-authored-by: .+", re.M | re.I)


def merge(desk: Desk, tickets: Tickets, ticket: Ticket, pull: Pull, may_write: bool) -> Ticket:
    if pull.is_draft:
        raise Refused("It is a draft.")
    approval, command = _approval(desk, tickets, pull, may_write), ticket.command
    desk.mirror.obtain(pull.head)
    paths = desk.mirror.changed_paths(pull.head, tip := rebasing.target_tip(desk, pull))
    found = desk.assess(pull.as_head(), pull.target)

    def decided(found: Assessment, waived: set[Waiver], *, is_forced: bool) -> Decision:
        decision = decide(desk.rules.rules, paths, approval, found, waived, is_forced=is_forced)
        if decision.answer == "refuse":
            raise Refused(replies.blocked(decision.why, decision.blocking, found, pull.head))
        return decision

    if command.rebases and ticket.rebased != pull.head:
        decided(found, set(), is_forced=True)  # Without approval, nothing is pushed either.
        if (ticket := rebasing.rebase(desk, tickets, ticket, pull)).rebased != pull.head:
            return ticket
    waived = _waived(desk, ticket, pull) if command.ignores else set()
    decision = decided(found, waived, is_forced=command.is_forced)
    if decision.answer == "wait":
        return tickets.report(ticket, replies.waiting(pull.head), **_facts(decision, found))
    # Made in any case, since it names the files that conflict.
    candidate = desk.mirror.merged(tip, pull.head, queue.message(ticket), ticket.at)
    if not command.is_forced and any(path.endswith(".toml") for path in paths):
        with desk.mirror.scratch(candidate) as folder:
            if mistake := mistake_in(folder):
                raise Refused(f"It would leave a mistake in the settings: {code(mistake)}")
    if desk.rules.test_merge and not command.is_forced:
        if holder := queue.holder(desk, tickets, ticket):
            return tickets.report(ticket, replies.queued(pull.head, holder.pull))
        ticket, tested = queue.test(desk, tickets, ticket, candidate, found)
        if decided(tested, waived, is_forced=False).answer != "go":
            return ticket
        desk.fetch()
        if desk.mirror.tip(pull.target) != tip:  # The next step tests it again.
            return tickets.save(ticket, candidate="")
    # The turn may have been long, and a `cancel` may have come meanwhile.
    if pull.number in admit_new(desk, tickets):
        return ticket
    if tickets.is_superseded(ticket):
        return tickets.end(ticket, "cancelled", replies.SUPERSEDED)
    facts = _facts(decision, found)
    ticket = tickets.report(ticket, replies.landing(pull.head), is_landing=True, **facts)
    # Branch protection may require our status, which must then say what we have decided.
    text = replies.decided(ticket) if found.state != "success" else headline(found)
    notice.publish(desk, pull, "success", text, found.snapshot.ours)
    merged = land(desk, pull, f"{pull.title} (#{pull.number})", _message(desk, ticket, pull, tip))
    return landed(tickets, ticket, merged) if merged else ticket


def land(desk: Desk, pull: Pull, title: str, message: str) -> Pull | None:
    """The pull request, once the forge shows it merged. Only that shows whether a call arrived."""
    method, refusal = desk.rules.method, None
    try:
        what = f"merge {short(pull.head)} into {pull.target}"
        desk.do(
            what,
            pull.number,
            lambda: desk.forge.merge(pull.number, pull.head, method, title, message),
        )
    except ForgeError as error:
        if not error.is_refusal:
            raise
        refusal = error
    if (after := desk.forge.pull(pull.number)).state == "merged":
        notice.remember(desk, after)
        desk.fetch()
        return after
    if refusal and after.head != pull.head:
        raise Refused(replies.moved(after.head))
    if refusal and not re.search(r"try .*again|in progress", refusal.said, re.I):
        raise Refused(replies.forge_refused(refusal.said or str(refusal)))
    return None


def landed(tickets: Tickets, ticket: Ticket, pull: Pull) -> Ticket:
    if ticket.is_landing and pull.head == (ticket.rebased or ticket.head):
        return tickets.end(ticket, "merged", replies.merged(ticket, pull), landed=pull.landed)
    return tickets.end(ticket, "answered", replies.merged_already(pull))


def _approval(desk: Desk, tickets: Tickets, pull: Pull, may_write: bool) -> Approval:
    @cache
    def may_approve(user: str, rule: MergeRule) -> bool:
        if not rule.approvers:
            return desk.forge.may_write(user)
        names = [name.removeprefix("@").lower() for name in rule.approvers]
        teams = (name for name in names if "/" in name)
        return user.lower() in names or any(desk.forge.is_member(team, user) for team in teams)

    reviews, since = desk.forge.reviews(pull.number), desk.forge.retargeted(pull.number)
    commits, fewest = rebasing.approvable(desk, tickets, pull), int(not may_write)
    return Approval(reviews, pull.head, commits, since, pull.author, may_approve, fewest)


def _waived(desk: Desk, ticket: Ticket, pull: Pull) -> set[Waiver]:
    """The failures that its user could see. The forge gives the time in whole seconds."""
    until = ticket.at + 1
    desk.mirror.obtain(ticket.head)
    now = desk.snapshot(replace(pull.as_head(), commit=ticket.head))
    checks = tuple(each for each in now.checks if 0 < each.ended < until)
    then = replace(now, checks=checks)
    found = assess(desk.triage(now, pull.target, until), then, desk.settings.triage)
    return {waiver(each) for each in found.triage.failures}


def _facts(decision: Decision, found: Assessment) -> dict[str, Any]:
    def listed(failures: Iterable[Triaged]) -> tuple[str, ...]:
        return tuple(replies.in_a_line(each) for each in failures)[:MOST_RECORDED]

    return {
        "base": found.triage.base or "",
        "approvers": decision.approvers,
        "excused": listed(each for each in found.triage.failures if not each.blocks),
        "overridden": listed(decision.overridden),
        "pending": decision.waiting[:MOST_RECORDED] if decision.answer == "go" else (),
    }


def _message(desk: Desk, ticket: Ticket, pull: Pull, tip: str) -> str:
    """A squash would lose who wrote its commits, and what they revert."""
    commits = "--no-merges", f"{tip}..{pull.head}"
    authors = dict.fromkeys(desk.mirror.log("Co-authored-by: %an <%ae>", *commits))
    kept = _KEPT.findall("\n".join(desk.mirror.log("%B", *commits)))
    reverts, credits = ([k for k in kept if k.startswith("This") == side] for side in (True, False))
    trailers = [
        f"Pull-request: {pull.link}",
        f"Merged-by: {ticket.user}",
        *(f"Approved-by: {user}" for user in ticket.approvers),
        *[f"Forced: {ticket.command.reason}"] * ticket.command.is_forced,
        *dict.fromkeys([*(authors if len(authors) > 1 else ()), *credits]),
    ]
    parts = pull.body[:LONGEST_BODY].strip(), "\n".join(reverts), "\n".join(trailers)
    return storable("\n\n".join(filter(None, parts)))
