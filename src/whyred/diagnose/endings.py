"""How the victim's processes end, and where they hang."""

from whyred.causes.inquiry import Inquiry


def follow_processes(inquiry: Inquiry) -> None:
    """Adds `processes` and `endings` to `inquiry.lead`."""
