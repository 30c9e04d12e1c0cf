"""Take one turn as the bot. Events only say where to look, and a sweep makes up for lost ones."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyred.ci.history.location import default_address
from whyred.ci.history.model import DAY
from whyred.ci.history.opening import opened
from whyred.core import git
from whyred.core.errors import OutOfBudget, UsageError
from whyred.core.settings import own_folder
from whyred.forge.bot import commands, forge_queue, red_trunk, triage_comment
from whyred.forge.bot.admission import admit_new
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.maintenance import maintain
from whyred.forge.bot.model import Action, Ticket
from whyred.forge.bot.promotion import promote
from whyred.forge.bot.queue.batches import start_batches
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.connect import ForgeAddress
from whyred.forge.ledger import PULLS, SNAPSHOTS
from whyred.forge.mirror import Mirror
from whyred.forge.model import ForgeEvent, Head, Pull
from whyred.forge.protocol import Forge, ForgeError
from whyred.forge.sync.workflow import catch_up

QUIET_AFTER, MOST_REFRESHED = 7 * DAY, 25  # In a sweep; each costs six requests or more.
OVERDUE_AFTER, MOST_OVERDUE = 600, 5  # In any turn
MOST_ROUNDS = 5
LONGEST_SYNC, MOST_BUILDS = 180, 40  # A workflow's token has 1,000 requests an hour.


@dataclass(frozen=True)
class Turn:
    events: Collection[ForgeEvent] = ()
    sweeps: bool = False
    is_dry: bool = False


def mirror_path(project: Path, address: ForgeAddress) -> Path:
    name = hashlib.sha256(f"{address.url} {address.repository}".encode()).hexdigest()[:12]
    return own_folder(project) / "mirrors" / name / "trunk"


def require_token(forge: Forge) -> None:
    if not forge.token():
        raise UsageError("the bot has no token", "set WHYRED_TOKEN")


def take_turn(
    forge: Forge,
    mirror_folder: Path,
    project: Path,
    db: str | None,
    turn: Turn,
    on_action: Callable[[Action], None],
) -> list[UsageError]:
    """Return the errors that did not end the turn."""
    require_token(forge)
    with opened(db, project, create=True) as store, store.bot_lock():
        (mirror := Mirror(mirror_folder, forge)).open()
        db = db or default_address(project)
        context = BotContext(forge, store, mirror, db, on_action, is_dry=turn.is_dry)
        return _TurnRunner(context).run(turn)


class _TurnRunner:
    def __init__(self, context: BotContext) -> None:
        self.context, self.forge, self.errors = context, context.forge, list[UsageError]()

    def run(self, turn: Turn) -> list[UsageError]:
        context, tickets = self.context, TicketStore(self.context)
        self.errors += filter(None, [context.settings_error, *admit_new(context, tickets).values()])
        if turn.sweeps:
            with self._collecting_errors():
                self._sync()
        named = {event.pull for event in turn.events if event.pull}
        for number in named:  # A merge that awaits approval may be older than the store.
            with self._collecting_errors():
                tickets.on(number)
        numbers = {each.pull for each in tickets.open() if not each.result}
        self._advance_commands(tickets)
        for entry in forge_queue.entries(context):
            with self._collecting_errors():
                forge_queue.refresh(context, tickets, entry)
        commits = {event.commit for event in turn.events if event.commit}
        tip = context.mirror.tip(self.forge.trunk) or ""
        on_trunk = {each for each in commits if git.is_ancestor(context.mirror.path, each, tip)}
        for commit in on_trunk:
            with self._collecting_errors():
                context.snapshot(Head(commit, self.forge.trunk))
        if commits or turn.sweeps:
            with self._collecting_errors():
                red_trunk.respond(context, tickets, is_sweep=turn.sweeps)
        numbers |= named | self._overdue()
        if commits or turn.sweeps:
            numbers |= self._affected(commits, is_sweep=turn.sweeps)
        for number in sorted(numbers):
            with self._collecting_errors():
                triage_comment.refresh(context, tickets, self.forge.pull(number))
        if on_trunk or turn.sweeps:
            with self._collecting_errors():
                promote(context)
        if turn.sweeps:
            with self._collecting_errors():
                maintain(context)
        return self.errors

    def _sync(self) -> None:
        """Sync for a limited time, because a first sync of a busy repository takes long."""
        syncer, began = self.context.syncer, time.time()

        def check_budget() -> None:
            if time.time() > began + LONGEST_SYNC or syncer.summary.builds > MOST_BUILDS:
                raise OutOfBudget

        catch_up(syncer, check_budget)

    def _advance_commands(self, tickets: TicketStore) -> None:
        """Advance the open commands, and again whenever the queue has moved."""
        failed: set[int] = set()
        for _ in range(MOST_ROUNDS):
            before = [each for each in tickets.open() if each.id not in failed]
            for ticket in before:
                failed.add(ticket.id)
                with self._collecting_errors():
                    commands.advance(self.context, tickets, ticket)
                    failed.remove(ticket.id)
            with self._collecting_errors():
                start_batches(self.context, tickets)
            has_moved = (_has_moved(each, tickets.known[each.id]) for each in before)
            if self.context.is_dry or not any(has_moved):
                return

    def _affected(self, commits: Collection[str], *, is_sweep: bool) -> set[int]:
        """Return the pull requests with those heads. A sweep adds active and just closed ones."""
        pulls = sorted(self.forge.pulls(), key=lambda pull: -pull.updated)
        found = {pull.number for pull in pulls if pull.head in commits}
        if is_sweep:
            with self.context.store.reading() as connection:
                known = {pull.number for pull in PULLS.find(connection, is_open=True)}
                active = [pull for pull in pulls if pull.updated > time.time() - QUIET_AFTER]
                seen = {s.commit: s.at for s in SNAPSHOTS.among(connection, _heads(active))}
            active.sort(key=lambda pull: seen.get(pull.head, 0))
            found |= {pull.number for pull in active[:MOST_REFRESHED]}
            found |= known - {pull.number for pull in pulls}
        return found

    def _overdue(self) -> set[int]:
        """Return the pull requests with long pending jobs, whose last event may be lost."""
        with self.context.store.reading() as connection:
            pulls = PULLS.find(connection, time.time() - DAY, is_open=True)
            waiting = [s for s in SNAPSHOTS.among(connection, _heads(pulls)) if s.pending]
        late = sorted((s.at, s.commit) for s in waiting if s.at < time.time() - OVERDUE_AFTER)
        commits = {commit for _, commit in late[:MOST_OVERDUE]}
        return {pull.number for pull in pulls if pull.head in commits}

    @contextmanager
    def _collecting_errors(self) -> Iterator[None]:
        """Record an error and go on with other pull requests, unless the forge is down."""
        try:
            yield
        except UsageError as error:
            if isinstance(error, ForgeError) and error.is_fatal:
                raise
            self.errors.append(error)


def _heads(pulls: Collection[Pull]) -> list[str]:
    return [pull.head for pull in pulls]


def _has_moved(before: Ticket, after: Ticket) -> bool:
    was, now = (
        (each.result, each.candidate, each.is_untested, each.is_alone) for each in (before, after)
    )
    return before.command.verb == "merge" and was != now
