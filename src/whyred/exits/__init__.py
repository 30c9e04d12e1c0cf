"""How processes end. Users' tests import this, so it needs only the standard library."""

from whyred.exits.expect import expect_exit

__all__ = ["expect_exit"]
