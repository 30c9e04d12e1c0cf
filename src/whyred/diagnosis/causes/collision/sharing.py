"""Find which tests use the same files and addresses, and where stopping one would show a clash."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import dropwhile

from whyred.core.search.turns import round_robin
from whyred.trials.model.conditions import Overlap
from whyred.trials.model.records import Touch

MOST_STOPS = 5  # In each of the two tests
Touches = dict[str, list[Touch]]  # By test


def closeness(one: Touch, other: Touch) -> int:
    """Return 3 if one changes what both use, 2 if its folder, 1 for a shared server, or 0."""
    changes = one.is_change or other.is_change
    if one.name.startswith("socket "):
        same_port = other.name.startswith("socket ") and _port(one) == _port(other)
        return (3 if changes else 1) if same_port else 0
    short, long = sorted((one.name, other.name), key=len)
    if not changes:
        return 0
    return 3 if short == long else 2 if long.startswith(f"{short}/") else 0


def rivals(ours: Sequence[Touch], touches: Iterable[Touch]) -> tuple[Touches, Touches]:
    """Return the tests that share something with the victim, closest first, and other writers."""
    by_test: Touches = defaultdict(list)
    for touch in touches:
        by_test[touch.test].append(touch)
    scores = {test: max(_best(t, ours) for t in theirs) for test, theirs in by_test.items()}
    ranked = sorted(by_test, key=lambda test: -scores[test])
    changing = [test for test in ranked if any(t.is_change for t in by_test[test])]
    return (
        {test: by_test[test] for test in ranked if scores[test]},
        {test: by_test[test] for test in changing if not scores[test]},
    )


def sharers(touches: Iterable[Touch]) -> list[tuple[str, ...]]:
    """Return the users of each file or port that one of them changes, the smallest group first."""
    users: dict[str, dict[str, None]] = defaultdict(dict)
    changed = set()
    for touch in touches:
        name = _port(touch) if touch.name.startswith("socket ") else touch.name
        users[name][touch.test] = None
        if touch.is_change:
            changed.add(name)
    shared = (tuple(tests) for name, tests in users.items() if name in changed and len(tests) > 1)
    return sorted(shared, key=len)


def overlaps(ours: Sequence[Touch], theirs: Sequence[Touch], seconds: float) -> list[Overlap]:
    """Stop either test after each of its uses of what they share, and where it then sleeps."""
    victim, culprit = _stops(ours, theirs), _stops(theirs, ours)
    culprit = culprit or [touch for touch in theirs if touch.is_change]
    stops = (
        [Overlap("victim", each.line, each.ordinal, seconds) for each in victim[:MOST_STOPS]],
        [Overlap("culprit", each.line, each.ordinal, seconds) for each in culprit[:MOST_STOPS]],
    )
    return list(round_robin(stops))


def _stops(touches: Sequence[Touch], others: Sequence[Touch]) -> list[Touch]:
    later = list(dropwhile(lambda touch: not _best(touch, others), touches))
    sleeps = [touch for touch in later if touch.verb == "sleeps" and touch.ordinal == 1]
    return [*sleeps[:2], *(touch for touch in later if _best(touch, others))]


def _best(touch: Touch, others: Sequence[Touch]) -> int:
    return max((closeness(touch, other) for other in others), default=0)


def _port(touch: Touch) -> str:
    return touch.name.rpartition(":")[2]
