"""Gitea. Its Actions report through commit statuses."""

from typing import Any, ClassVar

from whyred.forges.forge import Forge


class Gitea(Forge):
    PAGE: ClassVar[dict[str, Any]] = {"limit": 50}
    # By time, which is its default, pages repeat and lose those of the same second.
    STATUS_ORDER: ClassVar[dict[str, Any]] = {"sort": "leastindex"}
