"""Decide which Redis commands stay inside one numbered database."""

import re
from typing import NamedTuple

from whyred.trials.resources.servers.proxy.redis.wire import Command


def _words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split(b","))


# These name no key, and change nothing but the client's own database or connection.
HARMLESS = _words(
    "AUTH,HELLO,PING,ECHO,QUIT,TIME,INFO,COMMAND,ROLE,LASTSAVE,WAIT,READONLY,READWRITE,"
    "MULTI,EXEC,DISCARD,UNWATCH,SCAN,KEYS,DBSIZE,RANDOMKEY,CONFIG GET,ACL WHOAMI,MODULE LIST,"
    "CLIENT ID,CLIENT INFO,CLIENT LIST,CLIENT GETNAME,CLIENT SETNAME,CLIENT SETINFO,CLIENT REPLY,"
    "CLIENT NO-EVICT,CLIENT NO-TOUCH,CLIENT MAINT_NOTIFICATIONS,SCRIPT LOAD,SCRIPT EXISTS,"
    "OBJECT ENCODING,OBJECT IDLETIME,OBJECT FREQ,OBJECT REFCOUNT,MEMORY USAGE,XINFO STREAM,"
    "XINFO GROUPS,XINFO CONSUMERS"
)
LIST_KEYS = _words("SCAN,KEYS,DBSIZE,RANDOMKEY")
SCRIPTS, SCRIPTS_BY_HASH = _words("EVAL,EVAL_RO"), _words("EVALSHA,EVALSHA_RO")
# They name keys, yet act elsewhere too.
ESCAPING = _words("MIGRATE,FCALL,FCALL_RO,RESTORE-ASKING,PFDEBUG")
# Where the numbers of databases stand among the arguments
NUMBERS = {b"SELECT": (1,), b"MOVE": (2,)}
# Channels belong to the whole server, so each trial's get a prefix. These are their places.
CHANNELS = dict.fromkeys(_words("PUBLISH,SPUBLISH"), slice(1, 2))
CHANNELS |= dict.fromkeys(_words("PUBSUB CHANNELS,PUBSUB NUMSUB"), slice(2, None))
CHANNELS |= dict.fromkeys(
    _words("SUBSCRIBE,UNSUBSCRIBE,PSUBSCRIBE,PUNSUBSCRIBE,SSUBSCRIBE,SUNSUBSCRIBE"), slice(1, None)
)
_IN_A_SCRIPT = re.compile(
    rb"""call\s*\(\s*["'](select|flushall|swapdb|move|copy|migrate|s?publish)["']""", re.I
)


class KeyPlaces(NamedTuple):
    """Where a command's keys stand, as the server's COMMAND INFO says."""

    first: int
    last: int
    step: int
    vary: bool  # Any argument may be one.
    only_reads: bool

    def keys_of(self, command: Command) -> Command:
        if self.vary:
            return command[1:]
        return command[self.first : self.last + 1 or None : self.step] if self.first else ()


def name_of(command: Command) -> bytes:
    """Return its name in capitals, with the subcommand where that matters."""
    whole = b" ".join(command[:2]).upper()
    return whole if whole in HARMLESS or whole in CHANNELS else command[0].upper()


def number_places(name: bytes, command: Command) -> tuple[int, ...]:
    if name == b"COPY":
        return tuple(at + 1 for at, word in enumerate(command) if at > 2 and word.upper() == b"DB")
    return NUMBERS.get(name, ())


def escape_in_script(script: bytes) -> str:
    return found[1].decode().upper() if (found := _IN_A_SCRIPT.search(script)) else ""


def computes_keys(script: bytes) -> bool:
    calls = re.findall(rb"call\s*\(", script)
    return len(calls) > len(
        re.findall(rb"""call\s*\(\s*["']\w+["']\s*,\s*KEYS\[\d+]\s*[,)]""", script)
    )
