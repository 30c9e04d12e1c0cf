"""What each page of the dashboard shows, as the document that its JSON is."""

from typing import Any

from whyred.core.errors import UsageError

Document = dict[str, Any]


class NotFound(UsageError):
    pass
