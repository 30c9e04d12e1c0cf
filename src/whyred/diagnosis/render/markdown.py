"""The full report of a diagnosis, in Markdown."""

from whyred.core.markdown import block, code
from whyred.core.text import Row, plain
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.render import report


def of_diagnosis(found: Diagnosis, *more: Row) -> str:
    parts = [
        f"### {code(found.test)} {report.headline(found.verdict)}",
        block(_rows([*report.rows(found), *more]), "text"),
        found.verdict.replay and block(plain(found.verdict.replay), "sh"),
    ]
    return "\n\n".join(filter(None, parts))


def _rows(rows: list[Row]) -> str:
    return "\n".join(
        f"{'' if index else label:9}{plain(value)}"
        for label, values in rows
        for index, value in enumerate(values)
    )
