"""The webhooks of GitHub and Gitea."""

import pytest

from whyred.core.errors import UsageError
from whyred.forge.clients import events
from whyred.forge.model import ForgeEvent


def test_the_signature_of_githubs_manual_and_odd_events():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    for signature, expected in ((f"sha256={digest}", True), (digest, False), ("é", False)):
        assert (
            events.is_signed(b"Hello, World!", signature, "It's a Secret to Everybody") is expected
        )
    event = '{"repository": {"full_name": "o/r"}, "pull_request": {"number": 3}}'
    assert events.parse(event.encode("utf-8-sig")) == ForgeEvent("o/r", pull=3)
    for odd in (b"[]", b'{"repository": {"full_name": "o/r"}, "after": "--upload-pack=x"}'):
        assert events.parse(odd) is None
    with pytest.raises(UsageError, match="not JSON"):
        events.parse(b"[" * 100_000)
