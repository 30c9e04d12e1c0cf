"""Match the tests as a file spells them to the ids of a fresh collection."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property

from whyred.core.ids import function_of, junit_names
from whyred.core.secrets.aliases import AliasResolver
from whyred.reports.ids import without_group
from whyred.reports.results import Session

# A test is a place and a name: ("a/b.py", "C::test[1]"), or in JUnit XML ("a/b/C", "test[1]").
Key = tuple[str, str]
# How the run's working directory differs from rootdir: a prefix to remove, and one to add.
Shift = tuple[str, str]
_NO_SHIFT = ("", "")
_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module)")


class LocalTests:
    """The local collection, indexed in the file's own spelling."""

    def __init__(
        self, collected: Sequence[str], unstable: Callable[[], Collection[str]], *, junit: bool
    ) -> None:
        self.collected = collected
        self.unstable = cache(lambda: frozenset(unstable()))
        self.junit = junit
        self.places: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for test in collected:
            place, name = self.key("::".join(junit_names(test)) if junit else test)
            self.places[place].setdefault(name, []).append(test)

    def key(self, spelled: str) -> Key:
        place, _, name = without_group(spelled).partition("::")
        return place.replace("." if self.junit else "\\", "/"), name

    def spelled(self, test: str) -> str:
        return "::".join(self.key("::".join(junit_names(test)) if self.junit else test))

    @cached_property
    def by_ending(self) -> dict[str, list[str]]:
        places = defaultdict(list)
        for place in self.places:
            for ending in _endings(place):
                places[ending].append(place)
        return places

    @cached_property
    def functions(self) -> dict[Key, list[str]]:
        tests: dict[Key, list[str]] = defaultdict(list)
        for place, names in self.places.items():
            for name, found in names.items():
                tests[place, name.partition("[")[0]] += found
        return tests


class Matches:
    """Maps one session's tests to local ids. A loose spelling can fit several."""

    def __init__(self, suite: LocalTests, session: Session, wanted: str | None) -> None:
        self._suite = suite
        keys = {attempt.test: suite.key(attempt.test) for attempt in session.results}
        files = [suite.key(file) for file, _ in session.marks]
        self._shift, self.is_ambiguous = _best_shift(suite, [*keys.values(), *files], wanted)
        self.place = cache(self._place)
        keys = {test: (self.place(place), name) for test, (place, name) in keys.items()}
        self._tests = {
            test: suite.places.get(place, {}).get(name, []) for test, (place, name) in keys.items()
        }
        missing = {test: key for test, key in keys.items() if not self._tests[test]}
        if session.states_ids or suite.junit:
            self._match_fixtures(missing)
            self._pair_masked(missing)
            missing = {test: key for test, key in missing.items() if not self._tests[test]}
            self._pair_unstable(missing)
        else:
            self._match_loosely(missing)

    def __getitem__(self, spelled: str) -> list[str]:
        return self._tests[spelled]

    def file(self, printed: str) -> str:
        return self.place(self._suite.key(printed)[0])

    def _place(self, place: str) -> str:
        removed, added = self._shift
        shifted = posixpath.normpath(added + place.removeprefix(removed))
        if shifted in self._suite.places or not _is_outside(place):
            return shifted
        options = [_apply(shift, place) for shift in _shifts(self._suite, place)]
        return options[0] if options else shifted

    def _match_fixtures(self, missing: dict[str, Key]) -> None:
        """unittest names a class's or a module's fixture, which the first or last test meets."""
        for spelled, (place, name) in missing.items():
            if found := _FIXTURE.fullmatch(name):
                inside = (f"{place}/", f"{place}::")
                tests = [
                    t for t in self._suite.collected if self._suite.spelled(t).startswith(inside)
                ]
                self._tests[spelled] = tests[:1] if found[1] == "setUp" else tests[-1:]

    def _pair_masked(self, missing: dict[str, Key]) -> None:
        """Match an id whose secret is masked, or has changed since, by the rest of the id."""
        cases = cache(lambda function: AliasResolver(self._suite.functions.get(function, ())))
        lost: dict[str, list[str]] = {}
        for spelled, (place, name) in missing.items():
            function, bracket, parameters = name.partition("[")
            if bracket and (local := cases((place, function))).tests:
                alias = function_of(local.tests[0]) + bracket + parameters
                self._tests[spelled] = local.find(alias)
                lost |= {} if self._tests[spelled] else {spelled: local.fitting(alias)}
        seen = {test for tests in self._tests.values() for test in tests} if lost else set()
        for spelled, fitting in lost.items():
            self._tests[spelled] = [test for test in fitting if test not in seen][:1]
            seen.update(self._tests[spelled])

    def _pair_unstable(self, missing: dict[str, Key]) -> None:
        """Match by position the ids that change at each collection, as with a time or a UUID."""
        lost = defaultdict(list)
        for spelled, (place, name) in missing.items():
            lost[place, name.partition("[")[0]].append(spelled)
        seen = {test for tests in self._tests.values() for test in tests} if lost else set()
        for function, spellings in lost.items():
            spare = [test for test in self._suite.functions.get(function, ()) if test not in seen]
            fresh = [test for test in spare if test in self._suite.unstable()]
            self._tests.update((old, [new]) for old, new in zip(spellings, fresh, strict=False))

    def _match_loosely(self, missing: dict[str, Key]) -> None:
        """Match by name, since a title has no file and a stack dump has no class or parameters."""
        by_name = defaultdict(list)
        for test in self._suite.collected if missing else ():
            in_file = test.partition("::")[2]
            function = function_of(in_file).rpartition("::")[2]
            for name in {in_file, function, function + in_file.removeprefix(function_of(in_file))}:
                by_name[name].append(test)
        for spelled, (place, name) in missing.items():
            here = [test for test in by_name[name] if test.startswith(f"{place}::")]
            self._tests[spelled] = here or by_name[name]


def _best_shift(suite: LocalTests, keys: Iterable[Key], wanted: str | None) -> tuple[Shift, bool]:
    """Return the shift that finds the most tests, and whether another would do as well."""
    names = defaultdict(set)
    for place, name in keys:
        names[place].add(name)
    if all(place in suite.places for place in names):
        return _NO_SHIFT, False
    votes: Counter[Shift] = Counter()
    favoured = set()
    for place, printed in names.items():
        for shift in _shifts(suite, place):
            local = suite.places[_apply(shift, place)]
            found = [name for name in local if name in printed]
            votes[shift] += 1 + len(found)
            if any(wanted in local[name] for name in found):
                favoured.add(shift)
    scores = {shift: (n, shift == _NO_SHIFT, shift in favoured) for shift, n in votes.items()}
    best = max(scores, key=scores.__getitem__, default=_NO_SHIFT)
    return best, list(scores.values()).count(scores.get(best, (0, False, False))) > 1


def _shifts(suite: LocalTests, place: str) -> Iterator[Shift]:
    for ending in _endings(place):
        if ending in suite.places:
            yield place.removesuffix(ending), ""
    inner = place
    while inner.startswith("../"):
        inner = inner[3:]
    for local in suite.by_ending.get(inner, ()):
        if local != inner:
            yield place.removesuffix(inner), local.removesuffix(inner)


def _apply(shift: Shift, place: str) -> str:
    return shift[1] + place.removeprefix(shift[0])


def _endings(place: str) -> list[str]:
    parts = place.rsplit("/", 64)
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _is_outside(place: str) -> bool:
    return place.startswith(("../", "/")) or place[1:2] == ":"
