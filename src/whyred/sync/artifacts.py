"""Which job uploaded an artifact. GitHub does not say."""

import re
from collections.abc import Sequence

from whyred.model.forge import Artifact, Check

SLACK = 2  # Seconds; the clocks differ a little.
_WORD = re.compile(r"[^\W_]+(?:\.\d+)*")


def uploader(artifact: Artifact, jobs: Sequence[Check]) -> Check | None:
    """Of those that were running then, the one whose name is most like it. None if in doubt."""
    running = [job for job in jobs if job.started - SLACK <= artifact.created <= job.ended + SLACK]
    words = set(_WORD.findall(artifact.name.lower()))
    scores = [len(words.intersection(_WORD.findall(job.name.lower()))) for job in running]
    best = [job for job, score in zip(running, scores, strict=True) if score == max(scores)]
    return best[0] if len(best) == 1 else None
