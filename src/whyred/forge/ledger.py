"""The records that the bot and `sync` keep in the history, each with its key and subject."""

from whyred.ci.history.bot_log import COMMITS, PROMOTION, TICKET, RecordSet
from whyred.forge.bot.model import Promotion, Ticket
from whyred.forge.model import Check, CheckSnapshot, Pull

TICKETS = RecordSet(TICKET, Ticket)  # By comment id; the subject is the pull request's number.
PROMOTIONS = RecordSet(PROMOTION, Promotion)  # By commit
PULLS = RecordSet("pull", Pull)  # By number; the subject is the head commit.
SNAPSHOTS = RecordSet("snapshot", CheckSnapshot)  # By commit
JOBS = RecordSet("jobs", list[Check])  # By a finished build's id and the time of its last change
RECORD_TYPES = {
    each.kind: each.shape for each in (TICKETS, PROMOTIONS, PULLS, SNAPSHOTS, JOBS, COMMITS)
}
