"""Find the line of a CI log that best explains why its job failed."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whyred.core.setting_tables import EndingKind
from whyred.reports.console.transcript import is_start, is_totals
from whyred.reports.contents import Ending
from whyred.reports.signatures import storable_line

LONGEST_LINE = 1000  # Rules see only this many characters of a line.


class Rule(NamedTuple):
    kind: EndingKind
    pattern: re.Pattern[str]
    is_fatal: bool = False  # If False, it is ignored when a pytest session ends after it.
    takes_first: bool = False  # Later lines of its kind only follow from the first.


def _rule(
    kind: EndingKind, *patterns: str, is_fatal: bool = False, takes_first: bool = False
) -> Rule:
    return Rule(kind, re.compile("|".join(patterns)), is_fatal, takes_first)


_SIGNALS = "SIG(?:SEGV|BUS|ABRT|IOT|ILL|FPE|TRAP|KILL)"
RULES = (  # The earliest that matches wins, with its last line.
    _rule(
        "timeout",
        r"The (?:action|step|job) .*has timed out",
        r"has exceeded the maximum execution time",
        r"execution took longer than",
        r"^Build timed out|^Timeout has been exceeded|^Too long with no output",
        is_fatal=True,
    ),
    _rule("cancelled", r"runner has received a shutdown signal", is_fatal=True),
    _rule(
        "infra",
        r"runner.* lost communication with the server",
        r"Job failed \(system failure\)|\(agent lost\)|Agent went offline",
        r"[Pp]od failed to come online",
        is_fatal=True,
        takes_first=True,
    ),
    _rule(
        "cancelled",
        r"^(?:##\[error\]|Error: )(?:The operation|A task) was cancell?ed",
        r"Canceling since a higher priority|Job failed: canceled",
        r"^Aborted by |^Finished: ABORTED|^# Received cancellation signal",
        is_fatal=True,
        takes_first=True,
    ),
    _rule(
        "memory",
        r"Out of memory: Kill|OOMKilled|oom-kill",
        r"(?:^|\d |line \d+: +\d+ )Killed(?:$|  )|Killed signal terminated program",
        r"(?:exit code|exit status|status|Error):? 137\b",
        is_fatal=True,
        takes_first=True,
    ),
    _rule(
        "signal",
        rf"(?:[Rr]eceived|[Tt]erminated|[Kk]illed|[Dd]ied|signal).{{0,30}}{_SIGNALS}",
        r"(?:^|\d |: )(?:Segmentation fault|Bus error|Illegal instruction)(?:$| +\(|  |: \d)",
        r"Aborted +\(core dumped\)|Fatal Python error: |Windows fatal exception: ",
        is_fatal=True,
        takes_first=True,
    ),
    _rule("infra", r"No space left on device|ENOSPC"),
    _rule("timeout", r"\+ Timeout \+|^panic: test timed out|^Timeout \(\d+:[\d:.]+\)!"),
    _rule(
        "test",
        r"^(?:FAILED|ERROR) (?:\[[\d.,]+s\] )?\S+\.py(?:::| - |$)",
        r"^(?:FAIL|ERROR): \w+ \([\w.]+\)",
    ),
    _rule(
        "test",
        r"^\S+\.py::.* (?:FAILED|ERROR)(?: |$)|^\[gw\d+\] .*(?:FAILED|ERROR) ",
        r"^--- FAIL: |^\[  FAILED  \] \w+[./]|^test \S+ \.\.\. FAILED|^FAIL +\[.*s\] ",
        r"^● .* \u203a |^FAIL +\S+\.[jt]sx?\b|<<< (?:FAILURE|ERROR)!|^\S+ > .* FAILED$",
        r"^rspec \./\S+ # |^not ok \d+",
    ),
    _rule("timeout", r"^Command took >", is_fatal=True),
    _rule("cancelled", r"^!+ KeyboardInterrupt !+$", is_fatal=True),
    _rule(
        "memory",
        r"^[\w.]*(?:OutOfMemory|Memory)Error\b|CUDA (?:error: )?out of memory|std::bad_alloc",
        r"java\.lang\.OutOfMemoryError|heap out of memory|runtime: out of memory",
        r"Cannot allocate memory|virtual memory exhausted",
    ),
    _rule(
        "build",
        r"^\S+?:\d+(?::\d+)?: (?:fatal )?error(?: \w+)?: ",
        r"^\S+?\(\d+(?:,\d+)?\) ?: (?:fatal )?error [A-Z]+\d+|^\S+ - error TS\d+",
        r"^error\[E\d+\]: |^\[ERROR\] \S+\.(?:java|kt|scala):\[?\d+|^e: \S+\.kt",
        r"^\S+\.go:\d+:\d+: |undefined reference to |ld(?:\.\w+)?: (?:error|cannot find)",
        takes_first=True,
    ),
    _rule("error", r"^ImportError while loading conftest|^INTERNALERROR> \w+Error", is_fatal=True),
    _rule("error", r"Required test coverage of .* not reached", is_fatal=True),
    _rule(
        "infra",
        r"Error response from daemon|Cannot connect to the Docker daemon|toomanyrequests",
        r"Unable to download artifact|Failed to (?:download action|CreateArtifact)",
        r"^(?:fatal|error|ERROR|E|curl|npm|##\[error\]).*(?:Could not resolve host|ECONNRESET"
        r"|Temporary failure|Connection (?:reset|timed out)|ETIMEDOUT|EAI_AGAIN|Read timed out"
        r"|rate limit exceeded|RPC failed|50[234] (?:Bad|Service|Gateway|Server)|error: 50[234])",
        r"^E: Failed to fetch|^pip\._vendor\..*(?:Timeout|Connection|Protocol)Error",
    ),
    _rule(
        "build",
        r"Failed building wheel for|Failed to build `|No matching distribution found",
        r"ResolutionImpossible|No solution found when resolving|ERESOLVE",
        takes_first=True,
    ),
    _rule(
        "build",
        r"^CMake Error|^error: could not compile|^ninja: (?:build stopped|error)",
        r"^\[ERROR\] Failed to execute goal|^Execution failed for task|failed to solve: ",
        takes_first=True,
    ),
    # A wrapper's "failed!" only repeats what an earlier exception has said.
    _rule(
        "error",
        r"^(?:E +)?(?![\w.]*CalledProcessError)[\w.]*\w(?:Error|Exception): (?!.*failed!$)",
        r"^panic: |^thread '.*' panicked at",
    ),
    _rule("signal", r"(?:exit code|exit status|status):? (?:13[24569]|-(?:4|6|7|11))\b"),
    _rule("timeout", r"(?:exit code|exit status|status):? 124\b"),
    _rule(
        "error",
        r"^##\[error\](?!.*(?:exit(?:ed with)? code|custom container implementation))",
        is_fatal=True,
        takes_first=True,
    ),
    _rule(
        "error",
        r"^(?:error|Error|ERROR|fatal|FATAL): (?!.*(?:exit(?:ed with)? (?:code|status)|pip's dep))",
        r": command not found$",
    ),
    _rule(
        "exit",
        r"(?:completed|failed|exited|returned)(?: with|:) (?:exit )?(?:code|status):? [1-9]",
        r"returned (?:non-zero )?exit (?:code|status) [1-9]",
        r"^g?make(?:\[\d+\])?: \*\*\* |^Finished: FAILURE",
        is_fatal=True,
    ),
)
# Every line that a rule above can match has one of these, and few others do.
_KEYWORDS = re.compile(
    r"error|fail|fatal|exception|time|took|signal|sig[a-z]{3}|cancel|abort|kill|memory|lost|exit"
    r"|fault|illegal|interrupt|space|nospc|●|not |panic|alloc|rspec|\.go:|^e: |undefined|ld|code"
    r"|status|offline|too|cannot|unable|resol|matching|stopped|\*\*\*|online"
)
# What a step prints of its own script, or of its settings
_ECHO = re.compile(r"\++ |\$ |##\[(?:command|debug|warning|group)\]|\[command\]")


def find_ending(
    lines: Iterable[tuple[int, str]], own_rules: Sequence[Rule], *, besides_tests: bool
) -> Ending | None:
    """Return the best line. With `besides_tests`, any other failure outranks a failing test."""
    rules = (*own_rules, *RULES)
    found: dict[int, Ending] = {}
    before_session: dict[int, Ending] = {}
    is_script = False
    for number, whole in lines:
        line = whole[:LONGEST_LINE].strip()
        if is_script := line.startswith("##[group]Run ") or (is_script and "##[" not in line):
            continue
        if is_start(line):
            before_session = dict(found)
        elif is_totals(line):  # What tests print can look like anything.
            found = {n: e for n, e in found.items() if _outlasts_session(rules[n], e)} | {
                n: e for n, e in before_session.items() if rules[n].is_fatal
            }
            before_session = dict(found)
        elif not _ECHO.match(line):
            fitting = rules if _KEYWORDS.search(line.lower()) else own_rules
            n = next((n for n, rule in enumerate(fitting) if rule.pattern.search(line)), None)
            if n is not None and not (rules[n].takes_first and n in found):
                found[n] = Ending(rules[n].kind, line, number)
    ranked = sorted(found, key=lambda n: (_is_last_resort(rules[n].kind, besides_tests), n))
    if not ranked:
        return None
    best = found[ranked[0]]
    is_sure = best.kind != "error" or any(rules[n].is_fatal for n in found)
    return Ending(
        best.kind, storable_line(best.line.removeprefix("##[error]")), best.number, is_sure
    )


def _outlasts_session(rule: Rule, ending: Ending) -> bool:
    is_pytests_own = ending.line.startswith(("!", "FAIL Required", "INTERNALERROR"))
    return rule.kind == "test" or is_pytests_own or ending.line.startswith("##[error]")


def _is_last_resort(kind: EndingKind, besides_tests: bool) -> bool:
    return kind == "exit" or (besides_tests and kind == "test")
