"""Mask the document of a replay, wherever it is stored."""

from typing import Any

from whyred.core.secrets.aliases import tagged
from whyred.core.secrets.masking import mask, masked
from whyred.core.secrets.shapes import MASK


def masked_replay(document: dict[str, Any]) -> dict[str, Any]:
    """Mask a replay's secrets, tagging the tests whose masked ids would otherwise be equal."""
    order, places = document.get("order"), document.get("places", {})
    if not (isinstance(order, list | tuple) and isinstance(places, dict)):
        return masked(document)
    aliases = {test: mask(test) for test in order if isinstance(test, str)}
    if len(set(aliases.values())) < len(aliases):
        aliases = {test: tagged(test) if MASK in name else name for test, name in aliases.items()}
    renamed = {
        "order": [aliases.get(test, test) if isinstance(test, str) else test for test in order],
        "places": {aliases.get(test, test): place for test, place in places.items()},
    }
    return masked(document | renamed)
