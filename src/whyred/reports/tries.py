"""Merge the tries of each test into one entry. A repeat alone is no proof of a retry."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from whyred.reports.contents import Entry, Signature, Status

MOST_SIGNATURES = 20
FEW_REPEATED = 10


class Try(Struct, frozen=True):
    outcome: Literal["passed", "skipped", "failed", "rerun"]  # "rerun": failed, and was retried
    seconds: float = 0.0
    signatures: tuple[Signature, ...] = ()
    is_unique: bool = True  # Whether its name and place can only be one test's

    @property
    def is_teardown(self) -> bool:
        return bool(self.signatures) and self.signatures[0].phase == "teardown"


class TryMerger:
    """Merges the tries in one suite or session, holding back only failed or repeated tests.

    A test can therefore get several entries. They add up, and the highest status wins.
    """

    def __init__(self, *, hides_reruns: bool = False) -> None:
        """Set `hides_reruns` if a failed try may be written as a pass, as in pytest's XML."""
        self.hides_reruns = hides_reruns
        self._passed: set[int] = set()  # Hashes take less memory than names.
        self._held: dict[tuple[str, bool], list[Try]] = {}

    def add_plain(
        self, test: str, is_exact: bool, outcome: Literal["passed", "skipped"], seconds: float
    ) -> Entry | None:
        if outcome == "skipped":
            return Entry(test, Status.SKIPPED, seconds, 0, is_exact)
        if hash(test) in self._passed or (test, is_exact) in self._held:
            self.add(test, is_exact, [Try(outcome, seconds)])
            return None
        self._passed.add(hash(test))
        return Entry(test, Status.PASSED, seconds, 1, is_exact)

    def add(self, test: str, is_exact: bool, tries: Sequence[Try]) -> None:
        self._held.setdefault((test, is_exact), []).extend(tries)

    def flush(self) -> Iterator[Entry]:
        repeated = sum(hash(test) in self._passed for test, _ in self._held)
        all_repeat = repeated > max(FEW_REPEATED, len(self._passed) / 2)  # As with --dist each
        for (test, is_exact), tries in self._held.items():
            outcomes: list[str] = [each.outcome for each in tries if each.outcome != "skipped"]
            # pytest's XML gives a failure and the error in its teardown a case each.
            count = len(outcomes) - sum(
                a.outcome == "failed" and b.is_teardown for a, b in pairwise(tries)
            )
            if hash(test) in self._passed:
                outcomes.insert(0, "passed")
            if self.hides_reruns and not all_repeat:
                outcomes[:-1] = ["rerun" if each == "passed" else each for each in outcomes[:-1]]
            status = _status(outcomes, ends_skipped=tries[-1].outcome == "skipped")
            if status == Status.FLAKY and not all(each.is_unique for each in tries):
                status = Status.REPEATED
            seconds = sum(each.seconds for each in tries)
            yield Entry(test, status, seconds, count, is_exact, _signatures(tries, status))


def _status(outcomes: Sequence[str], *, ends_skipped: bool) -> Status:
    if "failed" in outcomes:
        # Retries stop at the first pass. Anything else is several cases under one name.
        is_retry = outcomes.count("passed") == 1 and outcomes[-1] == "passed"
        return Status.FLAKY if is_retry else Status.FAILED
    if "rerun" not in outcomes:
        return Status.PASSED if outcomes else Status.SKIPPED
    if outcomes[-1] == "passed":
        return Status.FLAKY
    return Status.SKIPPED if ends_skipped else Status.FAILED


def _signatures(tries: Sequence[Try], status: Status) -> tuple[Signature, ...]:
    """Return each way in which the test failed. An empty signature stands for unknown ways."""
    if status < Status.FLAKY:
        return ()
    last_first = sorted(tries, key=lambda each: each.outcome != "failed")
    known = (s for each in last_first for s in each.signatures if str(s) or each.outcome != "rerun")
    found = tuple(dict.fromkeys(known))
    is_all = 0 < len(found) <= MOST_SIGNATURES
    return found if is_all else (*found[:MOST_SIGNATURES], Signature())
