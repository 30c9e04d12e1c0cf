"""What the bot asks of `whyred investigate`, and what that finds."""

from typing import Literal

from msgspec import Struct

from whyred.diagnosis.document import DiagnosisDocument

BRANCH, FILE = "whyred/requests", "requests.json"


class Requests(Struct, frozen=True):
    format: Literal[1] = 1
    diagnose: tuple[str, ...] = ()  # Flaky tests, the most costly first
    replay: tuple[DiagnosisDocument, ...] = ()  # Of tests that may have been fixed
    asked: dict[str, float] = {}  # When each test was put on the list, so that others get a turn


class Investigation(Struct):
    diagnoses: list[DiagnosisDocument] = []
    undiagnosed: dict[str, str] = {}  # By test, the reason
    notes: list[str] = []
