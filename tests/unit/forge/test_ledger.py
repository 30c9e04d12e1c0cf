"""An import of the history validates and masks the bot's records."""

import json

import pytest

from whyred.ci.history import bot_log, transfer
from whyred.ci.history.database import Store
from whyred.core.errors import UsageError
from whyred.forge.ledger import RECORD_TYPES, TICKETS

TICKET = {"id": 1, "pull": 2, "user": "author", "command": {"verb": "merge"}, "at": 3}
END = {"type": "end"}


@pytest.fixture
def store(tmp_path):
    with Store(str(tmp_path / "history.db"), tmp_path, create=True) as store:
        yield store


def exported(folder, **documents):
    columns = {"key": "1", "subject": "2", "is_open": False, "at": 3}
    rows = [columns | {"kind": k, "document": json.dumps(v)} for k, v in documents.items()]
    lines = [{"type": "whyred history", "format": 1}, *({"type": "ledger", "row": r} for r in rows)]
    (path := folder / "history.jsonl").write_text("\n".join(map(json.dumps, [*lines, END])))
    return path


@pytest.mark.parametrize("types", [RECORD_TYPES, None], ids=["a file", "a subfolder's store"])
def test_a_ticket_is_masked(store, tmp_path, types):
    ticket = TICKET | {"reply": "cannot reach postgresql://ci:s3cr3t-pa55word@db/shop"}
    transfer.import_(store, exported(tmp_path, ticket=ticket), types)
    with store.reading() as connection:
        reply = TICKETS.get(connection, 1).reply
    assert reply.startswith("cannot reach") and "s3cr3t" not in reply


def test_an_unknown_kind_is_skipped_and_a_malformed_record_is_refused(store, tmp_path):
    with pytest.raises(UsageError, match="line 3"):
        transfer.import_(store, exported(tmp_path, novel={}, pull={"number": "x"}), RECORD_TYPES)
    with store.reading() as connection:
        assert not list(bot_log.rows(connection))
