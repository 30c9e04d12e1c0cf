"""The bot's work as the store records it: the merge queue, and its own pull requests."""

from collections.abc import Iterable

from whyred.ci.grouping import grouped
from whyred.forge import ledger
from whyred.forge.bot.model import Ticket
from whyred.forge.model import Pull
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.dashboard import View

KINDS = {"whyred/revert-": "revert", "whyred/fix-": "fix"}  # By the start of the branch


def queue(view: View) -> list[Document]:
    tickets = sorted(ledger.TICKETS.find(view.reader.connection, is_open=True), key=lambda t: t.id)
    merges = [each for each in tickets if each.command.verb == "merge" and not each.result]
    merges.sort(key=lambda each: (not each.candidate, not each.is_ready, each.awaits_approval))
    pulls = ledger.PULLS.among(view.reader.connection, (each.pull for each in merges))
    titles = {each.number: each.title for each in pulls}
    return [
        {
            "pull_request": each.pull,
            "title": titles.get(each.pull),
            **{key: getattr(each, key) for key in ("target", "user", "at")},
            "place": sum(other.target == each.target for other in merges[: n + 1]),
            "testing": each.candidate or None,
            "waits_for": _waits_for(each),
        }
        for n, each in enumerate(merges)
    ]


def _waits_for(ticket: Ticket) -> str | None:
    if ticket.candidate:
        return None
    return "approval" if ticket.awaits_approval else "a batch" if ticket.is_ready else "its checks"


def batches(view: View, queued: Iterable[Document]) -> list[Document]:
    """Return each target's batch. Its last pull request's commit holds them all."""
    by_target = grouped((each for each in queued if each["testing"]), lambda each: each["target"])
    verdicts = view.verdicts.of(some[-1]["testing"] for some in by_target.values())
    return [
        {
            "target": target,
            "pull_requests": [each["pull_request"] for each in some],
            "commit": (tested := some[-1]["testing"]),
            "state": verdicts[tested].state if tested in verdicts else "pending",
        }
        for target, some in by_target.items()
    ]


def proposals(view: View) -> list[Document]:
    """Return the reverts and fixes that the bot has opened, and that are still open."""
    return [
        {"kind": kind, "pull_request": each.number, "title": each.title, "link": each.link}
        for each in ledger.PULLS.find(view.reader.connection, is_open=True)
        if (kind := _kind(each))
    ]


def _kind(pull: Pull) -> str | None:
    kinds = (kind for start, kind in KINDS.items() if pull.branch.startswith(start))
    return None if pull.is_fork else next(kinds, None)
