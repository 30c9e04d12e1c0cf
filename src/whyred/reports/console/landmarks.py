"""Find landmarks: lines that pytest is known to print. Whatever precedes one is a prefix."""

import re
from typing import NamedTuple

LONGEST_PREFIX = 300

_STEM = r"(?:[A-Za-z]:(?=[\\/]))?(?:[^\s:|>\]\"'=.]*+\.)++"  # A path, up to its extension
_ID = rf"{_STEM}\w++::[^\s\[]++"
_VERDICT = "(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN|RETRY)"
_PERCENT = r"\[[ \d%/]++\]"
_COUNT = r"\d++ (?:passed|failed|skipped|deselected|xfailed|xpassed|error|warning)|no tests ran"
_PART = "ERRORS|FAILURES|RERUNS|PASSES|warnings summary|short test summary info|slowest.{1,30}?"
_LANDMARK = re.compile(
    rf"""
      (?<!=) (?: (?P<start> =++\ test\ session\ starts\ =++$ )
               | (?P<part> =++\ (?-x:{_PART})\ =++$ ) )
    | (?<![\w.,]) (?P<totals> (?:=++\ )? (?-x:{_COUNT}) [\w ,]{{0,200}}?\ in\ \d++[.,]\d++\ ?s )
    | (?<![^\s|>:=\]]) (?:
          (?P<sugar_start> Test\ session\ starts\ \(platform: )
        | (?P<sugar_totals> Results\ \(\d[^\ ]*+(?:\ \S++)?(?<=\):)$ )
        | (?P<header> platform\ \w++\ --\ Python
                    | (?:collecting\ \.\.\.\ )? collected\ \d++\ item )
        | (?P<title> [_―]{{3,}}+\ .*\ [_―]{{3,}}+$ )
        | (?P<error> E\ {{3}} )
        | (?P<progress> \[gw\d++\]\ (?:{_PERCENT}\ )? {_VERDICT}\ (?={_ID})
                      | (?:{_STEM}py\ )? [.FEsxXRuy,-]++ \ ++ {_PERCENT}$
                      | {_ID} .* {_PERCENT}$ )
        | (?P<summary> {_VERDICT}\ (?:\[[\d.,]++s\]\ )? {_ID} )
        | (?P<verdict> {_ID} .*? \ {_VERDICT} )
        | (?P<id> {_ID} (?:\[.*\])? $ )
    )
    """,
    re.VERBOSE,
)
_SEARCH = re.compile(rf".{{0,{LONGEST_PREFIX}}}?(?=(?x:{_LANDMARK.pattern}))")
# Every landmark holds one of these, and this search is much faster.
_HINT = re.compile(r"\.\w++::|= |\]$| in \d|Results \(|-- Python|collected |___|―|E   |starts \(")


class Landmark(NamedTuple):
    kind: str  # The name of a group in the pattern above
    prefix: str


def find_landmark(line: str) -> Landmark | None:
    found = _SEARCH.match(line) if _HINT.search(line) else None
    return Landmark(_kind(found), found[0]) if found else None


def landmark_kind(line: str) -> str:
    """Return the kind of a line that has no prefix, or an empty string if it is no landmark."""
    found = _LANDMARK.match(line)
    return _kind(found) if found else ""


def _kind(found: re.Match[str]) -> str:
    return str(found.lastgroup).removeprefix("sugar_")
