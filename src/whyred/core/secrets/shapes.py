"""Find the secrets in a text by how they are written.

The time is linear in the text's length: a pattern that fails reads a bounded part of the text, or a
part that no other attempt reads.
"""

import re
from collections.abc import Iterator

from whyred.core.secrets import names
from whyred.core.secrets.names import NameKind, is_secret, is_wordlike, kind_of, looks_random

Span = tuple[int, int]
MASK = "***"
LOOKAHEAD = 300  # The characters of a value that decide whether it is a secret

_PREFIXES = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "xoxa-"),
    *("xoxs-", "xapp-", "sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "pypi-", "AIza"),
)
_TOKEN_HINTS = (*map(str.lower, _PREFIXES), "hf_", "npm_", "akia", "asia", "eyj", "hooks")
_TOKEN = re.compile(
    rf"(?<![A-Za-z\d])(?:(?:{'|'.join(_PREFIXES)})[\w-]{{12,}}|(?:hf|npm)_[A-Za-z\d]{{20,}}"
    r"|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8}[\w.-]*)"
    r"|(?:(?<=hooks\.slack\.com/services/)|(?<=discord\.com/api/webhooks/))[\w/-]{12,}"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----"
    r"(?:[^'\".-]|-(?!----)|\.{3}(?=\S))*+(?:-----END [A-Z ]{1,40}-----)?"
)
_SCHEME = re.compile(r"\b(?:Bearer|bearer|Basic) +([\w.~+/-]{8,}=*)")
_CURL_USER = re.compile(r"(?<![\w-])(?:-u|--user)[ =]['\"]?[\w.@-]{1,80}:([^\s'\"]+)")
# An apostrophe ends a URL, unless it is within a word.
_AFTER_SCHEME = re.compile(r"://((?:(?!://)[^\s'\"]|(?<=\w)'(?=\w))*+)")
_USER = re.compile(r"[^:/?#\[\]]*+:(?!\d{1,5}(?:[/?#,]|$))")
_CUT_PASSWORD = re.compile(r"://[\w.-]{0,80}:(?!\d*\.\.\.)([^\s'\"@/]{1,80}?)['\"]?\.\.\.")
_CUT_USER = re.compile(r"[a-z]:/{0,2}[\w.:-]{0,40}?\.\.\.([^\s'\"@/.]{1,80})@")

_QUOTE = r"""\\{0,7}['"]"""
# The sign is not consumed, since it may hold the next name, as in `OSError: token = 1`.
_NAMED = re.compile(
    rf"""(?<![\w-])(?<!::)(?P<name>[\w-]{{1,80}}+)(?=(?P<sign>
        (?P<colon>:(?![:/])(?!\ [\w\[\]|\ ]{{1,30}}=\ ))[ \t]*+
      | (?::\ [\w\[\]|\ ]{{1,30}}?|{_QUOTE}[\])]?)?[ \t]{{0,40}}(?:=>|:=|=(?!=)|%3[Dd])[ \t]*+
      | (?:{_QUOTE}[\])]?)?\ ?[=!]=\ ?(?=b?{_QUOTE})
      | {_QUOTE}\ ?:\ ?
      | (?P<pair>{_QUOTE},\ ?)(?=b?{_QUOTE})
      | (?P<tag>>)(?=[^<>\n]{{1,200}}</)
      | (?P<space>\ +)(?!-)
    ))""",
    re.X,
)
_QUOTED = re.compile(rf"[bfru]{{0,2}}({_QUOTE})((?:(?!\1)(?:\\.|.))*+)(?:\1)?")
# A comma, a semicolon or an ampersand ends a value only before a space or the next name.
_BARE = re.compile(
    r"""(?:[^\s'"`,;&\\<]++|(?<=\w)['"`<](?=\w)|\\(?![rn'"\\])"""
    r"""|[,;&](?![\s'"]|$|[\w -]{1,40}=))*+"""
)
_LINE = re.compile(r"""(?:[^\n'"`\\\]]|(?<==)"[^"\n]{0,200}")*+""")
_BRACKETED = re.compile(r"[(\[{][^\n)\]}]*")
_CALL = re.compile(r"""[A-Za-z_][\w.]*+[(\[](?:['")\n]|$|\*|[\w.]++(?:[,=(\[]|[)\]](?!\w)))""")
_EXPRESSION = re.compile(r"[(\[{]|await |lambda|[A-Za-z_]+(?:\.[A-Za-z_]+)+(?!\S)")
_TYPE = re.compile(r"(?:\w+\.)*_?[A-Z][A-Za-z]*(?:[,)\[]| \|)")
_AUTH_SCHEME = re.compile(r"(?i:basic|bearer|token|negotiate|ntlm|api-?key|bot|ssws|key) +")
_SWITCH = re.compile(r"--(?:no|with|without|use|skip|run|enable|disable)-")
_TEST_PATH = re.compile(r"[\w./-]*(?:\.py(?:::.*)?|/)|tests?(?:/[\w./-]*)?")
_EXPLAINED = re.compile(
    r"\b(?:where|and) +(b?'[^'\n]{1,300}') = [^\n]{0,300}?(\w{1,80}+)\W{0,4}$", re.M
)

# In lower case, a text with a secret holds one of HINTS, or a name that MAY_BE_NAMED finds.
HINTS = (*_TOKEN_HINTS, "://", "...", "bearer ", "basic ", "-u ", "-u=", "--user", "-----", "' = ")
MAY_BE_NAMED = re.compile(rf"""(?:{"|".join(names.HINTS)})[\w-]{{0,80}}+(?:[ \t=%>'"\\!]|:(?!:))""")
_HAS_TOKEN = re.compile("|".join(_TOKEN_HINTS)).search


def spans(text: str) -> Iterator[Span]:
    """Yield the positions of the secrets. They may overlap, and they include a value's quotes."""
    lower = text.lower()
    if MAY_BE_NAMED.search(lower):
        yield from _named_values(text)
    if "-----BEGIN" in text:
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    for found in _EXPLAINED.finditer(text) if "' = " in text else ():
        if is_secret(kind_of(found[2]), unquoted(found[1])):
            yield found.span(1)
    if _HAS_TOKEN(lower):
        yield from (found.span() for found in _TOKEN.finditer(text) if _is_token(found[0]))
    if "://" in text:
        yield from _passwords_in_urls(text)
    if "..." in text:
        yield from (
            each.span(1) for cut in (_CUT_PASSWORD, _CUT_USER) for each in cut.finditer(text)
        )
    if "bearer " in lower or "basic " in lower:
        yield from (found.span(1) for found in _SCHEME.finditer(text) if _is_token(found[1]))
    if "-u" in text:
        yield from (found.span(1) for found in _CURL_USER.finditer(text))


def option_value(previous: str, word: str) -> Span | None:
    """Return the position of a secret option value, spaces included, in one word of a command."""
    name, equals, value = word.partition("=")
    if equals and re.fullmatch(r"--[\w-]+", name):
        return (len(name) + 1, len(word)) if is_secret(kind_of(name), value) else None
    is_value = re.fullmatch(r"--[\w-]+", previous) and _can_follow(previous, word)
    return (0, len(word)) if is_value and is_secret(kind_of(previous), word) else None


def quoted_values(text: str) -> Iterator[re.Match[str]]:
    """Find the strings in a value's repr, except for the keys of a dictionary."""
    return (found for found in _QUOTED.finditer(text) if not text.startswith(":", found.end()))


def unquoted(value: str) -> str:
    found = _QUOTED.fullmatch(value)
    return found[2] if found else value


def _is_token(text: str) -> bool:
    """Tell a token from a name such as `sk-learn-examples`, which only starts like one."""
    if text.startswith("eyJ"):
        return "." in text
    return looks_random(text) or len(re.findall(r"[a-z\d][A-Z]", text)) > 1


def _passwords_in_urls(text: str) -> Iterator[Span]:
    """Find the passwords in URLs. One may hold any character, so it reaches to the last `@`."""
    for found in _AFTER_SCHEME.finditer(text):
        start, before = found.start(1), found[1].rpartition("@")[0]
        user = _USER.match(found[1]) if before else None
        if user and is_secret(NameKind.PASSWORD, before[user.end() :]):
            yield start + user.end(), start + len(before)
        name = re.split("[:@]", before, maxsplit=1)[0]
        if "/" not in name and looks_random(name):  # A token in place of the user name
            yield start, start + len(name)


def _named_values(text: str) -> Iterator[Span]:
    done = 0
    for found in _NAMED.finditer(text):
        if found.start() >= done and kind_of(found["name"]) and _assigns(text, found):
            for span in _value(text, found):
                yield span
                done = span[1]


def _assigns(text: str, named: re.Match[str]) -> bool:
    """Return whether the sign after a name assigns to it, as a space does only for an option."""
    name, start = named["name"], named.start()
    if not (named["space"] or named["pair"]):
        return True
    if name.startswith("--"):
        word = _QUOTED.match(text, named.end("sign"), named.end("sign") + LOOKAHEAD)
        following = (
            word[2]
            if word
            else text[named.end("sign") : named.end("sign") + LOOKAHEAD].split(" ")[0]
        )
        return _can_follow(name, following)
    before = text[max(start - 15, 0) : start].rstrip("'\"\\").removesuffix("b")
    return bool(named["pair"]) and before.endswith("(") and "parametrize" not in before


def _can_follow(option: str, word: str) -> bool:
    """Return whether the word can be the option's value, since some options take none."""
    return not (word.startswith("-") or _SWITCH.match(option) or _TEST_PATH.fullmatch(word))


def _value(text: str, named: re.Match[str]) -> Iterator[Span]:
    name, start = named["name"].lower(), named.end("sign")
    kind, ahead = kind_of(named["name"]), text[start : start + LOOKAHEAD]
    if kind == NameKind.VAGUE and name != "auth" and not looks_random(ahead):
        return
    if (quoted := _QUOTED.match(ahead)) and not _closes_a_quote(named, ahead):
        if is_secret(kind, quoted[2]) and MASK not in quoted[2]:
            yield start, _end(_QUOTED, text, start)
    elif (bracketed := _BRACKETED.match(ahead)) and re.search(r"""['"*]""", bracketed[0]):
        kind = NameKind.TOKEN if name == "auth" else kind  # The pair that requests and httpx take
        for each in quoted_values(bracketed[0]):
            if is_secret(kind, each[2]):
                yield start + each.start(), start + each.end()
    elif name.endswith("authorization") and (scheme := _AUTH_SCHEME.match(ahead)):
        yield from _bare_value(text, start + scheme.end(), NameKind.PASSWORD)
    elif name.endswith(("authorization", "cookie")) and re.match(r"(?:[\w-]+ )?[\w-]+=", ahead):
        yield start, _end(_LINE, text, start)
    elif kind == NameKind.VAGUE or not _is_code_or_prose(named, ahead):
        yield from _bare_value(text, start, kind)


def _closes_a_quote(named: re.Match[str], ahead: str) -> bool:
    """Return whether the quote ends a string instead of starting one, as in `'?token=' + x`."""
    return named["sign"].endswith(("=", ": ")) and bool(re.match(r"""['"](?:[\s),\]}]|$)""", ahead))


def _is_code_or_prose(named: re.Match[str], ahead: str) -> bool:
    """Return whether the value is a variable, a call, a type or a word, as in quoted source."""
    name, value = named["name"].lower(), _trimmed(ahead[: _end(_BARE, ahead, 0)])
    is_token = kind_of(named["name"]) == NameKind.TOKEN
    if value.lower().rpartition(".")[2] == name or value.startswith("self.") or _CALL.match(ahead):
        return True
    if named["colon"]:  # As in "invalid token: expired"
        return bool(_TYPE.match(ahead)) or (is_token and is_wordlike(value))
    if named["sign"].endswith(" = "):
        return bool(_EXPRESSION.match(ahead)) or (is_token and is_wordlike(value))
    return name.endswith("pwd") and value.startswith("/")  # The shell's working folder


def _bare_value(text: str, start: int, kind: NameKind) -> Iterator[Span]:
    ahead = text[start : start + LOOKAHEAD]
    value = _trimmed(ahead[: _end(_BARE, ahead, 0)])
    if is_secret(kind, value) and not value.startswith(MASK):
        yield start, start + len(_trimmed(text[start : _end(_BARE, text, start)]))


def _trimmed(value: str) -> str:
    """Strip the brackets and the punctuation that belong to the surrounding text."""
    return value.rstrip(")]}.:([{")


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
