"""Read and edit the quarantine file. An edit keeps its comments and layout."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from whyred.ci.quarantine.model import Quarantined
from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, read_text, write_file
from whyred.core.secrets.aliases import tagged
from whyred.core.secrets.masking import mask, masked
from whyred.core.secrets.replays import masked_replay
from whyred.core.settings import Settings, read_settings, repository_of

LARGEST = 8 * 2**20
HEADING = "# These tests run, but cannot fail a job. See `whyred quarantine --help`.\n"
HINT = f"each [[test]] has the keys {', '.join(Quarantined.__struct_encode_fields__)}"


class _QuarantineFile(msgspec.Struct, forbid_unknown_fields=True):
    test: tuple[Quarantined, ...] = ()


def today() -> date:
    """Return the date in UTC, so that all runners agree on it."""
    return datetime.now(UTC).date()


def quarantine_paths(project: Path, settings: Settings) -> list[Path]:
    """Return the files that apply to this project. New entries go into the first.

    The first is the repository's, unless the project's own settings name another file.
    """
    top, own = repository_of(project), project / settings.quarantine.file
    if top == project:
        return [own]
    name = read_settings(top).quarantine.file
    if (top / name).resolve() == own.resolve():
        return [top / name]
    is_named = settings.quarantine.file not in (name, Settings().quarantine.file)
    return [own, top / name] if is_named else [top / name, own]


def quarantine_of(project: Path, settings: Settings) -> tuple[Quarantined, ...]:
    paths = quarantine_paths(project, settings)
    return tuple(entry for path in paths for entry in read_quarantine(path))


def read_quarantine(path: Path) -> tuple[Quarantined, ...]:
    return tuple(map(without_secrets, _as_written(path)))


def without_secrets(entry: Quarantined) -> Quarantined:
    """Mask an entry, and tag its id so that it covers no other case that is masked alike."""
    replay = mask(entry.replay)
    with suppress(*UNREADABLE):
        if isinstance(saved := json.loads(entry.replay), dict):
            is_clean = masked(saved) == saved
            replay = entry.replay if is_clean else json.dumps(masked_replay(saved))
    return replace(masked(entry), id=tagged(entry.id), replay=replay)


def _as_written(path: Path) -> tuple[Quarantined, ...]:
    if not path.exists():
        return ()
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(read_text(path, LARGEST)[0]), _QuarantineFile).test
    except (OSError, *UNREADABLE) as error:
        raise UsageError(f"cannot use {path}: {error}", HINT) from None


def edit_quarantine(
    path: Path, put: Iterable[Quarantined] = (), remove: Iterable[Quarantined] = ()
) -> None:
    """Remove entries, and add or replace those in `put`, matching by id and platforms.

    Secrets are masked in all entries, including those that were there before.
    """
    import tomlkit

    entries = list(read_quarantine(path))
    text, encoding = read_text(path) if path.exists() else (HEADING, "utf-8")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    tables = document.setdefault("test", tomlkit.aot())
    for table, written, entry in zip(tables, _as_written(path), entries, strict=True):
        _update(table, written, entry)
    for entry in remove:
        del tables[entries.index(entry)], entries[entries.index(entry)]
    for entry in map(without_secrets, put):
        same = (n for n, other in enumerate(entries) if other.key == entry.key)
        if (at := next(same, None)) is None:
            tables.append(_values(entry))
            entries.append(entry)
        else:
            _update(tables[at], entries[at], entry)
    if not entries:  # `test = []` would clash with a `[[test]]` that is added by hand.
        del document["test"]
    edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    write_file(path.resolve(), edited.encode(encoding))


def _update(table: Any, before: Quarantined, after: Quarantined) -> None:
    old, new = _values(before), _values(after)
    for key in old.keys() - new.keys():
        del table[key]
    table.update({key: value for key, value in new.items() if old.get(key) != value})


def _values(entry: Quarantined) -> Any:
    return msgspec.to_builtins(entry, builtin_types=[date])
