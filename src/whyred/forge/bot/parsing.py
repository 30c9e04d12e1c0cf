"""Parse the command in a comment."""

import argparse
import re
import shlex
from typing import Any, NoReturn

from whyred.forge.bot.model import REVERT_CLASSES, Command

LONGEST = 2000
QUOTES = str.maketrans("\u201c\u201d", '""')  # As a phone types them
_HIDDEN = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)", re.M | re.S)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse(body: str, name: str) -> Command | None:
    """Parse the first line that starts with /name or @name, outside quotes, code and comments."""
    visible = _HIDDEN.sub("", body)
    if not (found := re.search(rf"^ {{0,3}}[/@]{name}(?=\s|\Z)(.*)", visible, re.M | re.I)):
        return None
    try:
        if len(found[1]) > LONGEST or "\0" in found[1]:
            raise ValueError(f"a command is text of at most {LONGEST:,} characters")
        words = shlex.split(found[1].translate(QUOTES))
        if not words or {"-h", "--help"} & {*words}:
            return Command("help")
        return _command(vars(_parser().parse_args(words)))
    except ValueError as error:
        return Command("help", mistake=str(error))


def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="command")
    merge, rebase, revert, *_ = (
        verbs.add_parser(verb, add_help=False, allow_abbrev=False)
        for verb in ("merge", "rebase", "revert", "cancel", "triage", "help")
    )
    either = merge.add_mutually_exclusive_group()
    either.add_argument("-f", "--force", dest="reason", default=argparse.SUPPRESS)
    either.add_argument("-i", "--ignore-current", dest="ignores", action="store_true")
    merge.add_argument(
        "-r", "--rebase", dest="onto", nargs="?", const="", default=argparse.SUPPRESS
    )
    merge.add_argument("--head", default="")
    rebase.add_argument("-b", "--branch", dest="onto", default="")
    revert.add_argument("-m", "--message", dest="reason", required=True)
    revert.add_argument("-c", "--class", dest="kind", required=True, choices=REVERT_CLASSES)
    return parser


def _command(values: dict[str, Any]) -> Command:
    if [] in values.values():  # What argparse makes of "-f--"
        raise ValueError("an option lacks its value")
    if "reason" in values and len(values["reason"].split()) < 1 + (values["verb"] == "merge"):
        raise ValueError("give the reason in a few words, in quotes")
    if not re.fullmatch(r"(?:[\da-f]{12,64})?", values.get("head", "")):
        raise ValueError("--head takes a commit's name, or at least its first 12 characters")
    return Command(**values, rebases=values["verb"] == "merge" and "onto" in values)
