"""The reviewed list of quarantined tests. An edit keeps its comments and its layout."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec

from whyred.files import UNREADABLE, read_text, write_file
from whyred.model.errors import UsageError
from whyred.model.quarantine import Quarantined

LARGEST = 8 * 2**20
HEADING = "# These tests run, but cannot fail a job. See `whyred quarantine --help`.\n"
HINT = f"each [[test]] has the keys {', '.join(Quarantined.__struct_encode_fields__)}"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    test: tuple[Quarantined, ...] = ()


def today() -> date:
    """The same for every runner, wherever it is."""
    return datetime.now(UTC).date()


def read_quarantine(path: Path) -> tuple[Quarantined, ...]:
    if not path.exists():
        return ()
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(read_text(path, LARGEST)[0]), _File).test
    except (OSError, *UNREADABLE) as error:
        raise UsageError(f"cannot use {path}: {error}", HINT) from None


def edit_quarantine(
    path: Path, put: Iterable[Quarantined] = (), remove: Iterable[Quarantined] = ()
) -> None:
    """An entry that is put takes the place of the one with its id and its platforms."""
    import tomlkit

    entries = list(read_quarantine(path))
    text, encoding = read_text(path) if path.exists() else (HEADING, "utf-8")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    tables = document.setdefault("test", tomlkit.aot())
    for entry in remove:
        del tables[entries.index(entry)], entries[entries.index(entry)]
    for entry in put:
        values = msgspec.to_builtins(entry, builtin_types=[date])
        same = (
            n for n, e in enumerate(entries) if (e.id, e.platforms) == (entry.id, entry.platforms)
        )
        if (at := next(same, None)) is None:
            tables.append(values)
            entries.append(entry)
            continue
        old = msgspec.to_builtins(entries[at], builtin_types=[date])
        for key in old.keys() - values.keys():
            del tables[at][key]
        tables[at].update({key: value for key, value in values.items() if old.get(key) != value})
    edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    write_file(path.resolve(), edited.encode(encoding))
