"""Decide which stored diagnoses explain a commit's failures."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from whyred.ci.grouping import grouped
from whyred.ci.history.latest_diagnoses import with_patch
from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.history.schema import test_id
from whyred.core import git
from whyred.diagnosis.document import DiagnosisDocument, decode_diagnosis
from whyred.frontends.web.overview import Document
from whyred.frontends.web.overview.dashboard import View
from whyred.reports.similarity import without_numbers

COMPARED = 60  # Characters of two messages; reports cut them at different lengths.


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

    def explain(self, test: str, error: str, kind: str) -> Explanation | None:
        """Prefer the commit's own diagnosis. Trunk's counts if it is of the same error."""
        known = self.by_test.get(test, ())
        fitting = [each for each in known if each.commit == self.commit]
        if not fitting and (kind != "new" or self.commit in self.view.layout.places):
            fitting = [e for e in known if self._is_trunks(e) and self._has_error(e, error, kind)]
        if fitting and (found := self._read(best := with_patch(fitting))):
            return Explanation(best, found)
        return None

    def _is_trunks(self, stored: StoredDiagnosis) -> bool:
        """A diagnosis of an edited checkout counts too, unless it blames those edits."""
        commit, found = git.without_edits(stored.commit), self._read(stored)
        is_of_edits = not found or (found.change and not found.change.commit)
        return not is_of_edits and (not commit or commit in self.view.layout.places)

    def _has_error(self, stored: StoredDiagnosis, error: str, kind: str) -> bool:
        found = self._read(stored)
        if not (found and found.failure):
            return True
        exception, message = found.failure.exception or "", found.failure.message or ""
        start = without_numbers(" ".join(message.partition("\n")[0].split()))[:COMPARED]
        is_alike = kind == "flaky" or start in without_numbers(error)
        return is_alike and error.startswith(exception.rpartition(".")[2])

    def _read(self, stored: StoredDiagnosis) -> DiagnosisDocument | None:
        if (key := id(stored.document)) not in self._decoded:
            self._decoded[key] = stored, decode_diagnosis(stored.document)
        return self._decoded[key][1]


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
