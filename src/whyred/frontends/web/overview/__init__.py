"""Compute the JSON document behind each page of the dashboard."""

from typing import Any

from whyred.core.errors import UsageError

Document = dict[str, Any]


class NotFound(UsageError):
    pass


class BadRequest(UsageError):
    pass
