"""The file of known findings, by which a team fails CI on new ones only."""

import json
from collections.abc import Iterable
from pathlib import Path

import msgspec

from whyred.core.files import read_document, write_file
from whyred.core.ids import function_of
from whyred.diagnosis.model import Diagnosis

Known = set[tuple[str, str]]  # Test functions, each with a cause
HINT = "write one with --baseline FILE --update-baseline"


class KnownFinding(msgspec.Struct):
    test: str
    cause: str


class Baseline(msgspec.Struct):
    format: int
    findings: list[KnownFinding]


def key(diagnosis: Diagnosis) -> tuple[str, str]:
    """Name a finding without its parameters, whose ids can change at each collection."""
    return function_of(diagnosis.test), diagnosis.verdict.cause


def read_baseline(path: Path) -> Known:
    baseline = read_document(path, Baseline, "a baseline", HINT)
    return {(function_of(entry.test), entry.cause) for entry in baseline.findings}


def write_baseline(path: Path, known: Iterable[tuple[str, str]]) -> None:
    """Write one finding on each line, so that it merges and reviews well."""
    lines = ",\n".join(f"  {json.dumps({'test': t, 'cause': c})}" for t, c in sorted(known))
    write_file(path.resolve(), f'{{"format": 1, "findings": [\n{lines}\n]}}\n'.encode())
