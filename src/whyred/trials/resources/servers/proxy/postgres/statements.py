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
    r"\b(?:(?:create|alter|drop)\s+(?:role|user(?!\s+mapping)|group)\s|(?:reassign|drop)\s+owned"
    r"|(?:alter|on)\s+database\s(?![^;]*current_database)"
    rf"|pg_terminate_backend|pg_cancel_backend)|{_ESCAPING_CALL}",
    re.I,
)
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
        has_narrowed_listing = any(each.table == "pg_stat_activity" for each in self.listings())
        if _ENDS_SESSIONS.search(self.bare) and re.search(r"(?i)\bfrom\b", self.bare):
            return "" if has_narrowed_listing else "pg_terminate_backend"
        return escape_in_code(self.text) if _CODE.search(self.bare) else ""

    @property
    def leaves_no_trace(self) -> bool:
        """Whether the database in which it runs is sure to stay as it was."""
        return bool(_LEAVES_NO_TRACE.fullmatch(self.bare))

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
    return _first_words(found[0]) if (found := _ESCAPES_IN_CODE.search(code)) else ""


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
