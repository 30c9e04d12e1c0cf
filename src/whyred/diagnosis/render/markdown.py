"""The full report of a diagnosis, in Markdown."""

from whyred.core.markdown import block, code
from whyred.core.text import Row, plain
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.render import report, whole_log
from whyred.diagnosis.whole_log.model import LogDiagnosis


def of_diagnosis(found: Diagnosis, *more: Row) -> str:
    parts = [
        f"### {code(found.test)} {report.headline(found.verdict)}",
        block(_rows([*report.rows(found), *more]), "text"),
        found.verdict.replay and block(plain(found.verdict.replay_anywhere), "sh"),
    ]
    return "\n\n".join(filter(None, parts))


def of_log(done: LogDiagnosis) -> str:
    if not done.failures:
        return ""
    remarks = _rows(whole_log.remarks(done), width=13)
    parts = [whole_log.headline(done), *map(of_diagnosis, done.diagnoses)]
    return "\n\n".join([*parts, *([block(remarks, "text")] if remarks else [])])


def _rows(rows: list[Row], width: int = 9) -> str:
    return "\n".join(
        f"{'' if index else label:{width}}{plain(value)}"
        for label, values in rows
        for index, value in enumerate(values)
    )
