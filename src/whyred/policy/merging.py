"""Whether a pull request may merge: its rule, its approvals, and its failures."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from whyred.model.bot import Assessment, MergeRule
from whyred.model.forge import Review
from whyred.model.triage import Triaged, short
from whyred.policy import jobs
from whyred.search.likeness import says_nothing, steady

Waiver = tuple[str, str, str]
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
ANSWERS = ("go", "wait", "refuse")


@dataclass(frozen=True)
class Decision:
    answer: Literal["go", "wait", "refuse"]
    why: str = ""
    approvers: tuple[str, ...] = ()
    blocking: tuple[Triaged, ...] = ()
    overridden: tuple[Triaged, ...] = ()
    waiting: tuple[str, ...] = ()


@dataclass(frozen=True)
class Approval:
    """Of one pull request, as it is now."""

    reviews: Sequence[Review]  # Oldest first
    head: str
    commits: Collection[str]  # The head, and what the bot has rebased it from
    since: float  # Before then, it was aimed at another branch.
    author: str
    may_approve: Callable[[str, MergeRule], bool]
    fewest: int = 0  # Whatever the rule says

    def under(self, rule: MergeRule) -> Decision:
        latest = {each.author: each for each in self.reviews if each.author != self.author}
        counted = [each for user, each in latest.items() if self.may_approve(user, rule)]
        if objectors := [each.author for each in counted if each.kind == "objection"]:
            return Decision("refuse", f"{', '.join(objectors)} asked for changes.")
        approving = [each for each in counted if each.kind == "approval"]
        valid = [r.author for r in approving if r.commit in self.commits and r.at > self.since]
        if len(valid) >= (needed := max(rule.approvals, self.fewest)):
            return Decision("go", approvers=tuple(valid))
        whom = ", ".join(rule.approvers) or "people with write access"
        why = f"{short(self.head)} needs approval from {whom}: it has {len(valid)} of {needed}."
        stale = " An approval of another commit, or for another branch, does not count."
        return Decision("refuse", why + stale * (len(approving) > len(valid)))


def decide(
    rules: Sequence[MergeRule],
    paths: Collection[str],
    approval: Approval,
    found: Assessment,
    waived: Collection[Waiver],
    *,
    is_forced: bool,
) -> Decision:
    """One rule must cover every path. Of several that refuse, the nearest miss speaks."""
    decisions = []
    for rule in (rule for rule in rules if all(covers(rule, path) for path in paths)):
        approved = approval.under(rule)
        checked = _check(rule, found, waived, approved.approvers, is_forced)
        decisions.append(checked if approved.answer == "go" else approved)
    if decisions:
        return min(decisions, key=lambda each: (ANSWERS.index(each.answer), not each.blocking))
    nearest = max(rules, key=lambda rule: sum(covers(rule, path) for path in paths))
    left = next(path for path in paths if not covers(nearest, path))
    why = f"No merge rule covers all of its files. The nearest, {nearest.name}, leaves out {left}."
    return Decision("refuse", why)


def covers(rule: MergeRule, path: str) -> bool:
    def fits(glob: str) -> bool:
        parts = re.split(r"(\*\*/|\*\*|[*?])", glob + "**" * glob.endswith("/"))
        return bool(
            re.fullmatch("".join(WILDCARDS.get(p) or re.escape(p) for p in parts), path, re.S)
        )

    excluded = any(fits(glob[1:]) for glob in rule.paths if glob.startswith("-"))
    return not excluded and any(fits(glob) for glob in rule.paths if not glob.startswith("-"))


def waiver(failure: Triaged) -> Waiver:
    """A test that fails in the same way is the same failure, whatever its job is called."""
    is_telling = failure.test and failure.error and not says_nothing(failure.error)
    return failure.test or "", steady(failure.error), "" if is_telling else failure.job


def _check(
    rule: MergeRule,
    found: Assessment,
    waived: Collection[Waiver],
    approvers: tuple[str, ...],
    is_forced: bool,
) -> Decision:
    failures = found.triage.failures
    red = [f for f in failures if f.blocks or not (rule.excuses or f.ruling.kind == "unstable")]
    overridden = tuple(each for each in red if is_forced or waiver(each) in waived)
    blocking = tuple(each for each in red if each not in overridden)
    reported = {*found.triage.jobs, *(each.name for each in found.snapshot.checks)}
    waiting = (*found.waiting, *absent(rule.required_jobs, reported))
    facts = approvers, blocking, overridden, waiting
    may_clear = found.is_base_busy and all(each.ruling.kind == "unknown" for each in blocking)
    if blocking and not may_clear:
        strict = f" The rule {rule.name} excuses no failure." * any(not f.blocks for f in blocking)
        return Decision("refuse", f"It has failures that block.{strict}", *facts)
    return Decision("wait" if blocking or (waiting and not is_forced) else "go", "", *facts)


def absent(required: Iterable[str], reported: Collection[str]) -> list[str]:
    return [each for each in required if not any(jobs.matches(job, [each]) for job in reported)]
