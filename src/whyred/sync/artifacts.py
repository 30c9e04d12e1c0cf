"""Which job uploaded an artifact. GitHub does not say."""

import math
import re
from collections.abc import Sequence

from whyred.model.forge import Artifact, Check

SLACK = 2  # Seconds; the clocks differ a little.
SAYS_NOTHING = {"test", "tests", "junit", "report", "reports", "result", "results"}
_WORD = re.compile(r"[^\W_]+(?:\.\d+)*")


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
