"""Print one diagnosis in parts, as they become known."""

from itertools import takewhile

from msgspec.structs import replace

from whyred.core.secrets.masking import may_show_a_secret
from whyred.core.text import Row, table
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.render import processes, report

FIRST_LABELS = ("Failure", "Culprit", "Culprits", "Needs")  # Later steps may refine other rows.
CORRECTION = "Further trials have changed that answer."
MEANWHILE = "The search for the cause goes on. This is how the test's processes end:"


class GrowingReport:
    """Each method returns the text that is to follow what has been printed."""

    def __init__(self, *, looks_at_state: bool = True) -> None:
        self.title, self.rows, self.looks_at_state = "", list[Row](), looks_at_state
        self.cause, self.has_shown_processes = "", False

    def step(self, found: Diagnosis) -> str:
        if not found.verdict.confirmed:
            return self._processes(found)
        rows = [
            row for row in takewhile(lambda row: row[0] != "Proof", report.rows(found)) if row[1]
        ]
        verdict = found.verdict
        is_early = self.looks_at_state and verdict.effects and not verdict.leaks
        if is_early and verdict.failure and may_show_a_secret(verdict.failure.message):
            rows = [row for row in rows if row[0] != "Failure"]  # The state says what to mask.
        if not self.title:
            self.title, self.rows = report.title(found), [r for r in rows if r[0] in FIRST_LABELS]
            self.cause = verdict.cause
            return f"\n{self.title}\n\n{table(self.rows)}"
        new = self._new(found, rows) or []
        self.rows += new
        return table(new)

    def end(self, found: Diagnosis) -> str:
        if (new := self._new(found, report.rows(found))) is not None:
            return f"{table(new)}\n\n{report.ending(found)}"
        return f"\n{CORRECTION}\n" * bool(self.title) + report.as_text(found)

    def _processes(self, found: Diagnosis) -> str:
        """The answer repeats these rows, so that it is whole by itself."""
        ended = tuple(
            replace(each, error=None) if may_show_a_secret(each.error or "") else each
            for each in found.verdict.processes
        )
        rows = processes.rows(ended, ())
        if self.title or self.has_shown_processes or not rows:
            return ""
        self.has_shown_processes = True
        return f"\n{MEANWHILE}\n\n{table(rows)}"

    def _new(self, found: Diagnosis, rows: list[Row]) -> list[Row] | None:
        """Return None if some of what has been printed no longer holds."""
        new = list(rows)
        for row in self.rows:
            if row not in new:
                return None
            new.remove(row)
        # The title may go from "fails" to "hangs", which only says more.
        return new if found.verdict.cause == self.cause else None
