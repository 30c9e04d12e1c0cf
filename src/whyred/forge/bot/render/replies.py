"""Render the bot's replies to commands in Markdown, and its log lines."""

import re
import shlex
from collections.abc import Sequence

from whyred.ci.triage.model import Triaged, short
from whyred.core.markdown import block, code, escaped, link
from whyred.core.text import count, plain
from whyred.forge.bot.model import (
    APPROVAL_DAYS,
    REVERT_CLASSES,
    Action,
    Assessment,
    Command,
    Ticket,
)
from whyred.forge.model import Pull

MOST_NAMED, LONGEST = 5, 200
SUPERSEDED = "A later command replaced this merge."
RETARGETED = "Its target branch changed after that command. Give it again."
DEQUEUED = "It was taken out of the forge's merge queue."
NO_JOB_STARTED = (
    "CI started no job on the merged result, so nothing has tested it. If CI was down, ask again. "
    "If filters leave out every job there, rebase first."
)
REVERT_FIRST = "Trunk is red, and its revert goes first. To merge at once, use `merge -f`."
CONFLICTS = "It conflicted with its target."
BREAKS_SETTINGS = "It would make the settings invalid"
FLAKY_RULE = "a flaky test is excused only once it has passed on this commit"
COMMANDS = {
    "merge": "Merge once it is approved and its checks have ended. Excused failures do not block.",
    "merge -i": "The same, and waive the failures that it has now.",
    'merge -f "reason"': "Merge at once, whatever its checks say. It still needs approval.",
    "merge -r [BRANCH]": "Rebase first.",
    "cancel": "Cancel a merge that is waiting.",
    "rebase [-b BRANCH]": "Rebase; by default onto the known-good branch.",
    'revert -m "why" -c CLASS': "Revert a merged pull request.",
    "triage": "Refresh the triage.",
}
NOT_DONE = {"merge": "Not merged", "rebase": "Not rebased", "revert": "Not reverted"}


def addressed(user: str, text: str) -> str:
    return f"{_mention(user)} {text}".lstrip()


def usage(command: Command, name: str) -> str:
    opening = f"Invalid command: {code(command.mistake[:500])}" if command.mistake else "Commands:"
    rows = "".join(f"| `/{name} {typed}` | {what} |\n" for typed, what in COMMANDS.items())
    classes = "; ".join(f"`{kind}`: {what}" for kind, what in REVERT_CLASSES.items())
    return f"{opening}\n\n| Comment | To |\n| --- | --- |\n{rows}\nA revert's class is {classes}."


def refusal(command: Command, why: str) -> str:
    return f"**{NOT_DONE.get(command.verb, 'Not done')}.** {why}"


def no_right(may_author: bool) -> str:
    return f"That command needs write access{', unless the author gives it' if may_author else ''}."


def moved(head: str) -> str:
    return f"Its head has moved to {_commit(head)} since that command. Give it again."


def unpinned(head: str) -> str:
    return (
        f"Its head {_commit(head)} was pushed after that command, or the forge cannot show when. "
        f"Give it again, or add {code(f'--head {head}')} to it."
    )


def no_branch(name: str) -> str:
    return f"There is no branch {code(name[:LONGEST])}."


def conflict(paths: Sequence[str]) -> str:
    return f"It conflicts in {_code_list(paths)}."


def forge_refused(said: str) -> str:
    return f"The forge refused: {code(said[:600])}"


def timed_out(timeout: str, ticket: Ticket, found: Assessment | None) -> str:
    if ticket.awaits_approval:
        return f"It was not approved within {APPROVAL_DAYS} days."
    left = f" It was waiting for {_code_list(found.waiting)}." if found and found.waiting else ""
    if ticket.is_ready and not left:
        left = " It was waiting for CI on the queue's branch."
    return f"It could not be done within {escaped(timeout)}.{left}{_delay(ticket.delay)}"


def blocked(why: str, failures: Sequence[Triaged], found: Assessment, head: str) -> str:
    text = escaped(why[:1000])
    if failures:
        listed = "".join(map(_with_its_error, failures[:MOST_NAMED]))
        listed += "\n- And more." * (len(failures) > MOST_NAMED)
        text = f"It has failures that block. {text}".strip() + listed
    if found.triage.commit != head:
        return f"Merged with its branch, as {_commit(found.triage.commit)}: {text}"
    return f"{text}\n\nFix them, or waive them with `merge -i`." if failures else text


def _with_its_error(failure: Triaged) -> str:
    error = f"\\\n  {code(failure.error[: 3 * LONGEST])}" if failure.error else ""
    return f"\n- {code(failure_line(failure))}{error}"


def rejected(candidate: str) -> str:
    """Return plain text, for the status."""
    return f"Merged with its target, as {short(candidate)}, it had failures that block."


def rerunning(jobs: Sequence[str]) -> str:
    return f"It awaits a rerun of {_plain_list(jobs)}: {FLAKY_RULE}."


def must_rerun(jobs: Sequence[str]) -> str:
    return f"A person must rerun {_plain_list(jobs)}: {FLAKY_RULE}."


def failure_line(failure: Triaged) -> str:
    subject = " in ".join(name[:LONGEST] for name in (failure.test, failure.job) if name)
    return f"{failure.ruling.kind}: {subject}"


def waiting(head: str) -> str:
    return f"{_commit(head)} will merge once its checks allow. A push cancels that."


def unapproved(head: str, why: str) -> str:
    promise = f"{_commit(head)} will merge once it is approved. A push cancels that."
    return f"{promise} {escaped(why[:1000])}"


def queued(head: str) -> str:
    return f"{_commit(head)} is in the queue, for the next batch."


def testing(candidate: str, branch: str, others: Sequence[int], *, is_split: bool) -> str:
    batch = f" together with {', '.join(f'#{each}' for each in others)}" if others else ""
    text = f"Testing the merged result{batch}, as {_commit(candidate)} on {code(branch)}."
    again = "is tested in parts" if others else "runs again, to rule out a flake"
    return f"{text} The last run failed, so it {again}." if is_split else text


def holds_up_queue(delay: str) -> str:
    return f"It was holding up the queue.{_delay(delay)}"


def landing(head: str, delay: str) -> str:
    return f"Merging {_commit(head)}.{_delay(delay)}"


def enqueued(head: str) -> str:
    return f"{_commit(head)} is in the forge's merge queue."


def decided(ticket: Ticket) -> str:
    """Return plain text, for the status."""
    how = "by force" if ticket.command.is_forced else "with its failures waived"
    return f"{ticket.user} is merging it {how}."


def merged(ticket: Ticket, pull: Pull) -> str:
    forced = f" By force: {escaped(ticket.command.reason)}" if ticket.command.is_forced else ""
    lists = {
        "Overridden": ticket.overridden,
        "Not awaited": ticket.pending,
        "Excused": ticket.excused,
    }
    text = "".join(_bullets(f"\n\n{title}:", items) for title, items in lists.items() if items)
    return f"**Merged** into {code(pull.target)} as {pull.landed}.{forced}{text}{_untested(ticket)}"


def _untested(ticket: Ticket) -> str:
    if not (ticket.is_untested or ticket.absent):
        return ""
    by = "" if ticket.is_untested else f" by {_code_list(ticket.absent)}"
    return (
        f"\n\nThe merged result was not tested{by}, so it could still clash with another change. "
        f"To turn that on, run your CI on pushes to {code('whyred/queue/**')}, and give the bot a "
        "token whose pushes start it."
    )


def merged_already(pull: Pull) -> str:
    return f"It is merged already, as {pull.landed}."


def cancelled(pull: Pull) -> str:
    return merged_already(pull) if pull.state == "merged" else "No merge of it is waiting now."


def rebasing(head: str, onto: str) -> str:
    return f"Rebasing {_commit(head)} onto {_commit(onto)}."


def rebased(ticket: Ticket) -> str:
    if ticket.rebased == ticket.head:
        return f"It is on {_commit(ticket.onto)} already."
    return (
        f"**Rebased** onto {_commit(ticket.onto)}, as {_commit(ticket.rebased)}. "
        "Before you push to it again, run `git pull --rebase`."
    )


def reverting(landed: str) -> str:
    return f"Reverting {_commit(landed)}."


def revert_for(ticket: Ticket) -> str:
    """Return plain text, for the status."""
    return f"It is a revert, for {ticket.user}."


def revert_unopened(url: str) -> str:
    opening = link("Open the revert", url) or "Open the revert"
    return f"The bot may not open pull requests here. {opening} from the branch that it pushed."


def revert_body(ticket: Ticket) -> str:
    asked = link("asked", ticket.link) or "asked"
    why = f"{escaped(ticket.command.reason)} ({ticket.command.kind})"
    return f"This reverts #{ticket.pull}, as {escaped(ticket.user)} {asked}: {why}"


def reverted(pull: Pull, revert: Pull) -> str:
    branch = shlex.join(["git", "switch", "-c", f"reland-{pull.number}", f"origin/{pull.target}"])
    steps = f"git fetch origin\n{plain(branch)}\ngit revert --no-edit -m 1 {revert.landed}"
    return (
        f"**Reverted** by #{revert.number}, as {revert.landed}. {_mention(pull.author)}\n\n"
        "A merged pull request cannot be reopened. To land it again, bring it back, "
        f"add the fix, and open a new one:\n\n{block(steps, 'sh')}"
    )


def log_line(done: Action, *, is_dry: bool) -> str:
    what = f"would {done.what}" if is_dry else done.what
    return plain(f"#{done.pull}: {what}" if done.pull else what)


def _delay(said: str) -> str:
    return f" The forge is not ready: {code(said[:600])}" if said else ""


def _plain_list(names: Sequence[str]) -> str:
    more = f" and {count(len(names) - 1, 'other job')}" if len(names) > 1 else ""
    return names[0][:LONGEST] + more


def _mention(user: str) -> str:
    return f"@{user}" if re.fullmatch(r"[\w.-]+", user) else ""


def _commit(commit: str) -> str:
    return code(short(commit))


def _code_list(names: Sequence[str]) -> str:
    more = f" and {count(len(names) - MOST_NAMED, 'other')}" if len(names) > MOST_NAMED else ""
    return ", ".join(code(name[:LONGEST]) for name in names[:MOST_NAMED]) + more


def _bullets(title: str, items: Sequence[str]) -> str:
    lines = [f"\n- {code(item[: 2 * LONGEST + 30])}" for item in items[:MOST_NAMED]]
    return title + "".join(lines) + ("\n- And more." if len(items) > MOST_NAMED else "")
