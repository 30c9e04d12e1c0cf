"""The list of pull requests, branches and local runs, and the page of one pull request."""

from collections.abc import Sequence

from whyred.forge import ledger
from whyred.forge.bot.model import Ticket
from whyred.frontends.web.overview import Document, NotFound, causes, pushes, queue
from whyred.frontends.web.overview.commit import commit
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.layout import Change
from whyred.frontends.web.overview.paging import Pager, Sorts

LISTED = 30
SORTS: Sorts[Change] = {
    "last": None,
    "number": lambda each: -int(each.name) if each.kind == "pull request" else 0,
    "branch": lambda each: each.sources[-1].branch or "\uffff",
}


def pulls(view: View, pager: Pager) -> Document:
    queued = queue.queue(view)
    return {
        "queue": queued,
        "batches": queue.batches(view, queued),
        "proposals": queue.proposals(view),
        "changes": rows(view, pager.cut("changes", view.layout.changes, LISTED, SORTS)),
        "trunk_has_run": any(each in view.layout.places for each in view.layout.first_at),
    }


def rows(view: View, changes: Sequence[Change]) -> list[Document]:
    """Describe each change by its latest push."""
    connection = view.reader.connection
    numbers = (each.name for each in changes if each.kind == "pull request")
    known = {pull.number: pull for pull in ledger.PULLS.among(connection, numbers)}
    commits = {source.commit for each in changes for source in each.sources}
    facts = {c: view.layout.index.facts[c] for c in commits & view.layout.index.facts.keys()}
    view.layout.clone.known([*commits, *(each.head or "" for each in facts.values())])  # At once
    found = []
    for change in changes:
        pull = known.get(int(change.name)) if change.kind == "pull request" else None
        head, *earlier = pushes.newest_first(view.layout, change.sources, pull)
        source = next((s for s in change.sources if s.commit == head), None)
        stated = facts[head].title if head in facts else ""
        found.append(
            {
                "kind": change.kind,
                "pull_request": change.name if change.kind == "pull request" else None,
                "title": pull.title if pull else stated,
                "branch": source.branch if source else pull and pull.as_head().branch,
                "commit": head,
                "earlier": earlier,
                "at": change.at,
            }
        )
    heads = [str(row["commit"]) for row in found]
    verdicts, described = view.verdicts.of(heads), view.describe(heads)
    for row, own in zip(found, described, strict=True):
        verdict = verdicts.get(own.commit) or view.verdicts.details(own.commit).verdict
        row["title"] = row["title"] or own.subject
        row |= {"state": verdict.state, "blocks": verdict.blocks, "headline": verdict.headline}
    return found


def pull_request(view: View, number: int) -> Change | None:
    found = next((each for each in view.layout.changes if each.name == number), None)
    known = None if found else ledger.PULLS.get(view.reader.connection, number)
    return Change("pull request", number, [], known.updated) if known else found


def pull(view: View, number: int, pager: Pager, error: str = "") -> Document:
    if not (change := pull_request(view, number)):
        raise NotFound(f"the history has no pull request {number}", "ingest its runs with --pr")
    [row], known = rows(view, [change]), ledger.PULLS.get(view.reader.connection, number)
    head = commit(view, row["commit"], pager, error)
    if known and known.landed and known.landed != row["commit"]:
        head["broke"] += causes.blaming(view, known.landed)
    tickets = ledger.TICKETS.find(view.reader.connection, subject=str(number))[::-1]
    return {
        "pull_request": number,
        "title": row["title"] or None,
        **{key: getattr(known, key, None) for key in ("author", "state", "target", "link")},
        "queue": next((q for q in queue.queue(view) if q["pull_request"] == number), None),
        "commands": [*map(_command, pager.cut("commands", tickets, LISTED, {"last": None})[::-1])],
        "earlier": pager.cut("earlier", row["earlier"], LISTED, {"last": None}),
        "head": head,
    }


def _command(ticket: Ticket) -> Document:
    command = ticket.command
    flags = {"-f": command.is_forced, "-i": command.ignores, "-r": command.rebases}
    kept = "user", "at", "link", "result", "head", "landed", "approvers", "excused", "overridden"
    return {
        "command": " ".join([command.verb, *(flag for flag, is_set in flags.items() if is_set)]),
        "reason": command.reason,
        **{key: getattr(ticket, key) for key in kept},
    }
