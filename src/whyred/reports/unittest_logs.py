"""Read the output of `python -m unittest` and of Django's `manage.py test`."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from whyred.reports.console.crashes import shows_crash
from whyred.reports.model import LoggedFailure, Shuffle
from whyred.reports.results import Attempt, Session
from whyred.reports.tracebacks import native_frame, parse_failure

LONGEST_PREFIX, MOST_PREFIXES = 300, 500
_NAME = r"(\w{1,300}+(?:\[[^\n]{0,300}?\])?) \(([\w.]{1,500}+(?:\[[^\n]{0,300}?\])?)\)"
_TITLE = re.compile(rf"(FAIL|ERROR|UNEXPECTED SUCCESS): (?:[\w.]*\.)?{_NAME}")
_START = re.compile(rf"(?<!\w){_NAME}(?= \.\.\.|$)")
_TOTAL = re.compile(r"Ran (\d{1,9}) tests? in \d+[.,]\d+s$")
_RULE = re.compile(r"={70}|-{70}")
_LANDMARK = re.compile(rf"(.{{0,{LONGEST_PREFIX}}}?)(?:{_TOTAL.pattern}|={{70}}$)")
_SKIPPED = re.compile(r"(?:^|\.\.\. )(?:skipped ['\"]|expected failure$)")
_ENDED = re.compile(r"(?:^|\.\.\. )(?:ok|FAIL|ERROR|unexpected success)$")
_DJANGO = re.compile(r"Found \d+ test\(s\)|System check identified|\w+( \w+)? test database for")
_SEED = re.compile(r"shuffle seed: (-?\d{1,20})\b")
_FAILED_IMPORT = "unittest.loader._FailedTest"
PHASES = dict.fromkeys(("setUp", "setUpClass", "setUpModule", "setUpTestData"), "setup")
PHASES |= dict.fromkeys(("tearDown", "tearDownClass", "tearDownModule"), "teardown")


def read_unittest(lines: Iterable[str]) -> list[Session]:
    """Tests are spelled as in JUnit XML: the dotted class, "::" and the method."""
    sessions = (_session(run) for job in _jobs(list(lines)) for run in _runs(job))
    return [session for session in sessions if session]


def _jobs(lines: list[str]) -> Iterator[list[str]]:
    """Yield the lines behind each prefix that unittest's own lines have. Its numbers may vary."""
    found = (_LANDMARK.match(line) for line in lines if "Ran " in line or line.endswith("="))
    prefixes = dict.fromkeys(each[1] for each in found if each and not each[1].endswith("="))
    # The digits in a name such as py311 tell jobs apart.
    numbers = r"(?<![A-Za-z\d])\d+|(?<=\dT)\d+"
    patterns = dict.fromkeys(re.sub(numbers, r"\\d+", re.escape(p.rstrip())) for p in prefixes)
    for pattern in [*patterns][:MOST_PREFIXES] or [""]:
        prefix = re.compile(rf"{pattern} ?" if pattern else "")
        yield [rest for line in lines if (at := prefix.match(line)) and (rest := line[at.end() :])]


def _runs(lines: list[str]) -> Iterator[list[str]]:
    """A run's last lines, such as Django's seed, follow its total."""
    start, has_total = 0, False
    for at, line in enumerate(lines):
        is_last_line = line.startswith(("OK", "FAILED (", "Destroying", "Preserving", "Used shuf"))
        if has_total and not is_last_line:
            yield lines[start:at]
            start, has_total = at, False
        has_total |= bool(_TOTAL.match(line.lstrip()))
    yield lines[start:]


def _session(lines: list[str]) -> Session | None:
    bare = [line.strip() for line in lines]
    titles = [n for n, line in enumerate(bare) if _TITLE.match(line) and bare[n - 1 : n] != [line]]
    titles = [n for n in titles if any(map(_RULE.fullmatch, bare[max(n - 1, 0) : n + 3]))]
    total = next(filter(None, map(_TOTAL.match, bare)), None)
    attempts, unfinished = _attempts(bare[: titles[0] if titles else None])
    if not (total or titles or attempts[1:]):
        return None
    failed: dict[str, Attempt] = {}
    for start, end in zip(titles, [*titles[1:], len(lines)], strict=False):
        found = _failed(bare[start], lines[start + 1 : end])
        assert found.failure
        known = failed.get(found.test)
        failed[found.test] = known.with_failure(found.failure) if known else found
    if unfinished and not total and shows_crash(bare[-200:]):
        failed[unfinished] = Attempt(unfinished, "failed", failure=LoggedFailure("crash"))
    uncollected = [failed.pop(test) for test in list(failed) if "::" not in test]
    ran = {each.test for each in attempts}
    seed = next(filter(None, map(_SEED.search, bare)), None)
    return Session(
        tuple(failed.get(each.test, each) for each in attempts),
        tuple(each for test, each in failed.items() if test not in ran),
        parallel=any(line.startswith("Cloning test database") for line in bare),
        shuffle=Shuffle(django_seed=int(seed[1]) if seed else None),
        uncollected=tuple(uncollected),
        is_finished=bool(total),
        omits_tests=bool(total and attempts and len(attempts) + len(uncollected) < int(total[1])),
        is_djangos=any(map(_DJANGO.match, bare)),
    )


def _attempts(lines: list[str]) -> tuple[list[Attempt], str]:
    """Return the tests that a verbose run names, and the last one if it never ended."""
    attempts: dict[str, Attempt] = {}
    current = ""
    for line in lines:
        if " (" in line and (found := _START.search(line)) and _is_a_test(found, line):
            current = _spelled(found[1], found[2])
            if "::" in current:
                attempts.setdefault(current, Attempt(current, "passed"))
        if current in attempts and _SKIPPED.search(line):
            attempts[current], current = Attempt(current, "skipped"), ""
        elif _ENDED.search(line):
            current = ""
    return list(attempts.values()), current


def _is_a_test(found: re.Match[str], line: str) -> bool:
    """Other output can look like a name, such as a migration's."""
    name, place = found.groups()
    is_named_so = place.endswith(f".{name}") or name.startswith(("test", "runTest"))
    return "." in place and (is_named_so or (found.start() == 0 and " ... " in line))


def _spelled(name: str, place: str) -> str:
    """Before Python 3.11 the place ends with the class. A module that failed has no "::"."""
    if place.startswith(_FAILED_IMPORT):
        return place.removeprefix(_FAILED_IMPORT).lstrip(".") or name
    return f"{place.removesuffix(f'.{name}')}::{name}"


def _failed(title: str, lines: list[str]) -> Attempt:
    found = _TITLE.match(title)
    assert found
    test = _spelled(found[2], found[3])
    if "::" not in test and "." not in test:  # Before Python 3.11, only the name has the module.
        test = title.split()[1]
    starts = [n for n, line in enumerate(lines) if line.endswith("(most recent call last):")]
    body = lines[starts[0] :] if starts else []
    end = next((n for n, line in enumerate(body) if _RULE.fullmatch(line.strip())), None)
    functions = (frame[2] for frame in map(native_frame, body[:end]) if frame)
    phase = next((PHASES[name] for name in (found[2], *functions) if name in PHASES), None)
    return Attempt(test, "failed", failure=replace(parse_failure(body[:end]), phase=phase))
