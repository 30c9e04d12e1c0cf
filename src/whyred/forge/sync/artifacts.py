"""What GitHub does not say of an artifact: which job uploaded it, and whether it is a zip."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from whyred.forge.model import Artifact, Check

SLACK = 2  # Seconds; the clocks differ a little.
SAYS_NOTHING = {"test", "tests", "junit", "report", "reports", "result", "results"}
_WORD = re.compile(r"[^\W_]+(?:\.\d+)*")


def is_bare_file(download: Path, name: str) -> bool:
    """With `archive: false`, an artifact is one file as it was, and has that file's name."""
    with download.open("rb") as file:
        return file.read(2) != b"PK" and Path(name).suffix[1:].isalpha()


def uploaders(artifact: Artifact, jobs: Sequence[Check]) -> list[Check]:
    """Of those that were running then, the ones whose names are most like its own."""
    running = [
        job
        for job in jobs
        if job.started - SLACK <= artifact.created <= (job.ended or math.inf) + SLACK
    ]
    words = set(_WORD.findall(artifact.name.lower())) - SAYS_NOTHING
    scores = [len(words.intersection(_WORD.findall(job.name.lower()))) for job in running]
    return [job for job, score in zip(running, scores, strict=True) if score == max(scores)]
