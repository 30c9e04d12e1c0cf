"""Decide which stored diagnoses explain a commit's failures."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from whyred.ci.grouping import grouped
from whyred.ci.history import jobs
from whyred.ci.history.latest_diagnoses import with_patch
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.schema import test_id
from whyred.core import git
from whyred.diagnosis.document import DiagnosisDocument, decode_diagnosis
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.dashboard import View
from whyred.frontends.web.overview.standing import streaks
from whyred.reports.similarity import without_numbers

COMPARED = 60  # Characters of two messages; reports cut them at different lengths.
LASTING = ("change", "dependency", "broken")  # These explain only the breakage that they were for.
FARTHEST, FAR_AWAY = 200, -(10**9)  # Commits from a diagnosis, and the place of one off trunk


class Explanation(NamedTuple):
    stored: StoredDiagnosis
    found: DiagnosisDocument

    def as_document(self) -> Document:
        return {
            "diagnosis": self.stored.document,
            "commit": self.stored.commit,
            "at": self.stored.at,
        }


class Explainer:
    def __init__(self, view: View, names: Mapping[int, str], commit: str) -> None:
        self.view, self.commit = view, commit
        stored = view.reader.diagnoses(view.reader.with_diagnosis(names), commit)
        self.by_test = dict(grouped(stored, lambda each: names[test_id(each.test)]))
        # Many tests may share a document. Holding it keeps its id from being reused.
        self._decoded: dict[int, tuple[StoredDiagnosis, DiagnosisDocument | None]] = {}
        self._streaks: dict[tuple[str, str], set[str]] = {}

    def explain(self, test: str, job: str, error: str, kind: str) -> Explanation | None:
        """Prefer the commit's own diagnosis. Trunk's counts if it is of the same failure."""
        known = self.by_test.get(test, ())
        fitting = [e for e in known if e.commit == self.commit and self._has_error(e, error)]
        fitting = fitting or [e for e in known if self._applies(e, test, job, error, kind)]
        if fitting and (found := self._read(best := with_patch(fitting))):
            return Explanation(best, found)
        return None

    def _applies(self, stored: StoredDiagnosis, test: str, job: str, error: str, kind: str) -> bool:
        found, places = self._read(stored), self.view.layout.places
        made_on = git.without_edits(stored.commit)
        if not found or (made_on and made_on not in places) or not self._has_error(stored, error):
            return False
        if found.change and not found.change.commit:  # It blames somebody's uncommitted edits.
            return False
        if kind in ("flaky", "quarantined", "unknown") and found.cause not in LASTING:
            return kind == "flaky" or _has_message(found, error)
        if not (made_on and _has_message(found, error)):
            return False
        is_trunks = self.commit in places or kind == "broken-trunk"
        return is_trunks and test in self._broken_throughout(made_on, jobs.whole(job))

    def _broken_throughout(self, other: str, job: str) -> set[str]:
        """Return the tests that fail without a break between that commit and ours, or its base."""
        if (other, job) not in self._streaks:
            layout = self.view.layout
            base = self.view.verdicts.of([self.commit])[self.commit].base
            own = layout.places.get(self.commit, layout.places.get(base or "", FAR_AWAY))
            first, last = sorted((own, layout.places[other]))
            grid = self.view.grid(layout.trunk[first : last + 1] if last - first < FARTHEST else [])
            whole = (each.tests for each in streaks(grid, job) if not each.good)
            self._streaks[other, job] = set[str]().union(*whole)
        return self._streaks[other, job]

    def _has_error(self, stored: StoredDiagnosis, error: str) -> bool:
        found = self._read(stored)
        failures = filter(None, (found.failure, found.logged_failure) if found else ())
        names = [(each.exception or "").rpartition(".")[2] for each in failures]
        return not (names and error) or error.startswith(tuple(names))

    def _read(self, stored: StoredDiagnosis) -> DiagnosisDocument | None:
        if (key := id(stored.document)) not in self._decoded:
            self._decoded[key] = stored, decode_diagnosis(stored.document)
        return self._decoded[key][1]


def _has_message(found: DiagnosisDocument, error: str) -> bool:
    message = (found.failure and found.failure.message) or ""
    start = without_numbers(" ".join(message.partition("\n")[0].split()))[:COMPARED]
    return start in without_numbers(error)


def naming(view: View, text: str, commit: str = "") -> Iterator[Explanation]:
    """Yield, for each test, the latest of its diagnoses that name this commit or test."""
    stored = view.reader.diagnoses(view.reader.diagnosed_tests(text), commit)
    for some in grouped(stored, lambda each: each.test).values():
        read = ((each, decode_diagnosis(each.document)) for each in some)
        fitting = [each for each, found in read if found and text in _named_by(found)]
        if fitting and (found := decode_diagnosis((best := with_patch(fitting)).document)):
            yield Explanation(best, found)


def _named_by(found: DiagnosisDocument) -> set[str | None]:
    others = (*found.other_culprits, *(each.culprits for each in found.other_findings))
    return {
        found.change.commit if found.change else None,
        *(*found.culprits, *found.also, *found.look_alikes),
        *(test for some in others for test in some),
        *(found.lead.tests if found.lead else ()),
    }


def blaming(view: View, commit: str) -> list[Document]:
    """Return the diagnoses that prove this trunk commit to have broken a test."""
    made_on_trunk = (e for e in naming(view, commit) if e.stored.commit in view.layout.places)
    by_root = grouped(made_on_trunk, lambda each: each.found.root)
    return [some[0].as_document() for some in by_root.values()]
