"""Find the parts of SQL that reach beyond one database, which alone is copied."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_QUOTED = re.compile(
    r"""--[^\n]*+ | /\*.*?\*/ | "(?:[^"]++|"")*+" | \b[eE]'(?:[^'\\]++|\\.|'')*+'
    | '(?:[^']++|'')*+' | (?<![\w$])\$((?:[^\W\d]\w*+)?)\$.*?\$\1\$""",
    re.S | re.X,
)
_NAME = r"""(?:"_*"|'_*'|[\w$]+)"""
_ABOUT_A_DATABASE = re.compile(
    rf"\b(?:create|alter|drop|on)\s+database\s+(?:if\s+exists\s+)?({_NAME}(?:\s*,\s*{_NAME})*)"
    rf"(?:\s+rename\s+to\s+({_NAME})|[^;]*?\btemplate\b\s*=?\s*({_NAME}))?",
    re.I,
)
_CATALOG_NAME = re.compile(r"\b\w*catalog\w*\s*=\s*('_*')", re.I)  # In the information schema
_ABOUT_THE_SERVER = (
    r"(?:create|alter|drop)\s+(?:role|user(?!\s+mapping)|group|tablespace|subscription|server)\s"
    r"|alter\s+system|(?:reassign|drop)\s+owned|prepare\s+transaction"
    r"|(?:grant|revoke)\s(?![^;]*\bon\s)|(?:grant|revoke|comment)\s[^;]*?\bon\s+(?:role|parameter)\s"
    r"|copy\s[^;]*?\b(?:to\s+e?'|program\s+e?')"
)
_ESCAPING_CALL = r"\b(?:dblink\w*|pg_\w+_replication_slot|lo_export)\s*\("
_ESCAPES = re.compile(rf"(?:^|;)[\s*/]*({_ABOUT_THE_SERVER})|({_ESCAPING_CALL})", re.I)
_CODE = re.compile(r"(?:^|;)\s*(?:do|create\s+(?:or\s+replace\s+)?(?:function|procedure))\b", re.I)
_ESCAPES_IN_CODE = re.compile(
    r"(?:^|[;'$]|\b(?:begin|then|else|loop))\s*("
    r"(?:create|alter|drop)\s+(?:role|user(?!\s+mapping)|group)\s|(?:reassign|drop)\s+owned"
    r"|(?:grant|revoke)\s(?![^;]*\bon\s)|alter\s+system|update\s+(?:pg_catalog\.)?pg_database"
    r"|(?:alter\s|(?:grant|revoke|comment)\s[^;]*?\bon\s)\s*database\s(?![^;]*current_database))"
    rf"|(\bpg_terminate_backend|\bpg_cancel_backend|{_ESCAPING_CALL})",
    re.I,
)
_WRITES_A_TABLE = re.compile(
    rf"\b(?:update|delete\s+from|insert\s+into)\s+(?:only\s+)?(?:{_NAME}\s*\.\s*)?({_NAME})", re.I
)
_OF_THE_SERVER = re.compile(r"pg_(database|authid|auth_members|db_role_setting|tablespace|sh\w+)")
# Before `WITH (FORCE)`, this was the way to keep sessions out of a database that is to be dropped.
_UPDATES_ONE_DATABASE = re.compile(
    r"\s*update\s+(?:pg_catalog\.)?pg_database\s+set\s+dat(?:allowconn|istemplate|connlimit)\s*="
    r"\s*[\w'-]+\s+where\s+datname\s*=\s*('_*')[\s;]*",
    re.I,
)
_BEGINS = re.compile(r"\s*(?:begin|start\s+transaction)\b", re.I)
_ENDS = re.compile(r"(?:^|;)[\s*/]*(commit|end|abort|rollback(?!(?:\s+\w+)?\s+to\b))\b", re.I)
_LISTING = re.compile(
    r"""(?:\bfrom|\bjoin|,)\s*((?:pg_catalog\s*\.\s*)?\b(pg_database|pg_stat_activity))\b(?!\s*\.)
    (\s+(?!(?:where|join|left|right|full|inner|cross|natural|on|using|order|group|having|limit
        |offset|union|except|intersect|for|window|fetch)\b)[\w"])?""",
    re.I | re.X,
)
_CURRENT = re.compile(r"\b(?:pg_catalog\.)?current_database\s*\(\s*\)", re.I)
_ENDS_SESSIONS = re.compile(r"\bpg_(?:terminate|cancel)_backend\b", re.I)
_LEAVES_NO_TRACE = re.compile(
    r"""\s*(?:(?:set|show|begin|commit|rollback|(?:create|drop)\s+database)\b[^;]*
    |select\s+(?:pg_catalog\.)?(?:set_config|version|current_schema)\s*\([^();]*\)
    |select\s(?![^;]*\binto\b)[^();]*\bfrom\s+(?:pg_catalog\.)?pg_database\b[^();]*|)[\s;]*""",
    re.I | re.X,
)
_CUSTOM_SETTING = re.compile(
    r"""\b(?:set\s+(?:session\s+)?"?|set_config\s*\(\s*')(\w+\.[\w.]+)""", re.I
)
SYSTEM_TEMPLATES = ("template0", "template1")

Span = tuple[int, int]


class Listing(NamedTuple):
    """A use of a system table that tells of all databases."""

    span: Span
    table: str
    has_alias: bool


class Sql:
    def __init__(self, text: str) -> None:
        self.text = text
        self.bare = _QUOTED.sub(_blanked, text)  # Its words are at the same places as in `text`.

    @property
    def escape(self) -> str:
        """The words with which it would act on the whole server, if it would."""
        if found := _ESCAPES.search(self.bare):
            return _first_words(found[1] or found[2])
        for found in _WRITES_A_TABLE.finditer(self.bare):
            is_shared = _OF_THE_SERVER.fullmatch(table := self._name(found.span(1)))
            if is_shared and not _UPDATES_ONE_DATABASE.fullmatch(self.bare):
                return f"a write to {table}"
        has_narrowed_listing = any(each.table == "pg_stat_activity" for each in self.listings())
        picks_sessions = _ENDS_SESSIONS.search(self.bare) and re.search(r"(?i)\bfrom\b", self.bare)
        if picks_sessions and not has_narrowed_listing:
            return "pg_terminate_backend"
        return escape_in_code(self.text) if _CODE.search(self.bare) else ""

    @property
    def leaves_no_trace(self) -> bool:
        """Whether the database in which it runs is sure to stay as it was."""
        return bool(_LEAVES_NO_TRACE.fullmatch(self.bare))

    def effect(self, *, in_transaction: bool) -> tuple[bool, bool]:
        """Return whether it may commit a change, and whether a transaction is then surely open."""
        is_inside = in_transaction or bool(_BEGINS.match(self.bare))
        if not (ending := _ENDS.search(self.bare)):
            return not (is_inside or self.leaves_no_trace), is_inside
        is_all = not self.bare[: ending.start()].strip() and not self.bare[ending.end() :].strip(
            "; "
        )
        return not (is_all and ending[1].lower() in ("rollback", "abort")), False

    @property
    def custom_settings(self) -> list[str]:
        return _CUSTOM_SETTING.findall(self.text)

    def databases(self) -> dict[Span, str]:
        """Return the databases that it creates, alters, drops or takes as a template."""
        spans = []
        for found in _ABOUT_A_DATABASE.finditer(self.bare):
            listed = re.compile(_NAME).finditer(self.bare, *found.span(1))
            spans += [*(each.span() for each in listed), *filter(_is_set, [found.span(2)])]
            if found[3] and self._name(found.span(3)) not in (*SYSTEM_TEMPLATES, "default"):
                spans.append(found.span(3))
        return {span: self._name(span) for span in spans}

    def updated_database(self) -> dict[Span, str]:
        found = _UPDATES_ONE_DATABASE.fullmatch(self.bare)
        return {found.span(1): self._name(found.span(1))} if found else {}

    def listings(self) -> Iterator[Listing]:
        for found in _LISTING.finditer(self.bare):
            yield Listing(found.span(1), found[2].lower(), bool(found[3]))

    def own_name_spans(self, database: str) -> Iterator[Span]:
        """Yield where it compares the information schema's names with that of its database."""
        spans = (found.span(1) for found in _CATALOG_NAME.finditer(self.bare))
        return (span for span in spans if self._name(span) == database)

    def current_database_spans(self) -> Iterator[Span]:
        return (found.span() for found in _CURRENT.finditer(self.bare))

    def replaced(self, parts: dict[Span, str]) -> str:
        text = self.text
        for (start, end), new in sorted(parts.items(), reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def _name(self, span: Span) -> str:
        name = self.text[slice(*span)]
        quote = name[0]
        return name[1:-1].replace(quote * 2, quote) if quote in "\"'" else name.lower()


def escape_in_code(code: str) -> str:
    """A function can build a statement from text, so here all of the text counts."""
    found = _ESCAPES_IN_CODE.search(re.sub(r"(?m)^\s*--.*", "", code))
    return _first_words(found[1] or found[2]) if found else ""


def words_of(text: str) -> set[str]:
    quoted = (name.replace('""', '"') for name in re.findall(r'"((?:[^"]|"")+)"', text))
    return {*re.findall(r"\w+", text.lower()), *quoted}


def _first_words(text: str) -> str:
    words: list[str] = re.findall(r"\w+", text)
    is_call = text.endswith("(") or words[0].startswith("pg_")
    count = 1 if is_call or words[0].lower() in ("grant", "revoke", "copy", "comment") else 2
    change: Callable[[str], str] = str.lower if is_call else str.upper
    return change(" ".join(words[:count]))


def _blanked(found: re.Match[str]) -> str:
    first, size = found[0][0], len(found[0])
    if first in "-/":
        return " " * size
    quote = '"' if first == '"' else "'"
    return quote + "_" * (size - 2) + quote


def _is_set(span: Span) -> bool:
    return span[0] >= 0
