"""Keep the state of commands, both in the store and hidden in the bot's replies.

A workflow that a comment starts cannot save its cache, so the replies alone must be enough.
"""

import base64
import re
import time
import zlib
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from whyred.core.files import UNREADABLE
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Result, Ticket
from whyred.forge.bot.render import replies
from whyred.forge.ledger import TICKETS
from whyred.forge.model import Comment
from whyred.forge.protocol import ForgeError

MARKER = re.compile(r"<!-- whyred ticket ([\w+/=]+) -->")
LARGEST = 2**20


class TicketStore:
    def __init__(self, context: BotContext) -> None:
        self.context, self._recalled = context, set[int]()
        with context.store.reading() as connection:
            self.known = {each.id: each for each in TICKETS.find(connection, is_open=True)}

    def open(self) -> list[Ticket]:
        """Return the unanswered tickets, in the order of their commands."""
        return [each for _, each in sorted(self.known.items()) if not each.is_announced]

    def on(self, number: int) -> list[Ticket]:
        """Return the newest copy of each of that pull request's tickets."""
        if number not in self._recalled:
            with self.context.store.reading() as connection:
                stored = TICKETS.find(connection, subject=str(number))
            self.known = {each.id: each for each in stored} | self.known
            for _, copy in self._replies(number):
                known = self.known.get(copy.id)
                if not known or _rank(copy) > _rank(known):
                    self._keep(copy)
            self._recalled.add(number)
        return [each for _, each in sorted(self.known.items()) if each.pull == number]

    def is_superseded(self, merge: Ticket) -> bool:
        later = (each for each in self.on(merge.pull) if each.id > merge.id and each.head)
        return any(each.command.verb in ("merge", "cancel") for each in later)

    def save(self, ticket: Ticket, **changes: Any) -> Ticket:
        if (changed := replace(ticket, **changes)) == self.known.get(ticket.id):
            return changed
        return self._keep(replace(changed, version=ticket.version + 1))

    def report(self, ticket: Ticket, progress: str, **changes: Any) -> Ticket:
        """Save the ticket and post its progress. Call this before a step that must be recorded."""
        ticket = self.save(ticket, progress=progress, **changes)
        old = (c for c, copy in self._replies(ticket.pull) if copy.id == ticket.id)
        self.context.write_comment(
            "its progress", ticket.pull, _body(ticket, progress), next(old, None)
        )
        return ticket

    def report_or_end(self, ticket: Ticket, progress: str) -> None:
        """Report on a ticket while working on others, which its trouble must not hold up."""
        try:
            self.report(ticket, progress)
        except ForgeError as error:
            if not error.is_refusal:
                raise
            reply = replies.refusal(ticket.command, replies.forge_refused(str(error)))
            self.end(self.known[ticket.id], "refused", reply)

    def end(self, ticket: Ticket, result: Result, reply: str, **changes: Any) -> Ticket:
        return self.save(ticket, result=result, reply=reply, ended=time.time(), **changes)

    def announce(self, ticket: Ticket) -> None:
        """Post the result as a new comment, because an edit notifies nobody."""
        done = replace(ticket, is_announced=True)
        body = _body(done, replies.addressed(ticket.user, ticket.reply))
        try:
            self.context.write_comment(f"its answer ({ticket.result})", ticket.pull, body, None)
        except ForgeError as error:
            if error.is_refusal:  # The conversation is locked, or gone.
                self.save(done)
            raise
        self.save(done)

    def _keep(self, ticket: Ticket) -> Ticket:
        self.known[ticket.id], is_open = ticket, not ticket.is_announced
        if not self.context.is_dry:
            TICKETS.put(
                self.context.store, ticket.id, ticket, ticket.at, ticket.pull, is_open=is_open
            )
        return ticket

    def _replies(self, number: int) -> list[tuple[Comment, Ticket]]:
        found = []
        for comment in self.context.own_comments(number):
            with suppress(zlib.error, *UNREADABLE):
                if marker := MARKER.match(comment.body):
                    data = zlib.decompressobj().decompress(base64.b64decode(marker[1]), LARGEST)
                    found.append((comment, msgspec.json.decode(data, type=Ticket)))
        return [(comment, copy) for comment, copy in found if copy.pull == number]


def _rank(ticket: Ticket) -> tuple[bool, int]:
    return ticket.is_announced, ticket.version


def _body(ticket: Ticket, text: str) -> str:
    data = base64.b64encode(zlib.compress(msgspec.json.encode(ticket))).decode()
    return f"<!-- whyred ticket {data} -->\n\n{text}"
