"""The `EventFormat` of GitHub and Gitea, which lay out and sign their webhooks alike."""

import hmac
import json
import re
from collections.abc import Mapping
from typing import Any

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.forge.model import STATUS_NAME, ForgeEvent

COMMITS = ("workflow_run", "workflow_job", "check_run", "check_suite", "merge_group")


def signature(headers: Mapping[str, str]) -> str:
    return headers.get("x-hub-signature-256", "")


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode(errors="replace"))


def parse(body: bytes) -> ForgeEvent | None:
    """Recognize the event by its fields, because the two forges name events differently."""
    try:
        payload = json.loads(body)
    except UNREADABLE:
        raise UsageError("the event is not JSON", "choose application/json for it") from None
    repository = _at(payload, "repository", "full_name")
    if not isinstance(repository, str) or _at(payload, "context") == STATUS_NAME:
        return None
    is_on_pull = _at(payload, "issue", "pull_request") is not None
    number = _at(payload, "issue" if is_on_pull else "pull_request", "number")
    if type(number) is int and 0 < number < 2**31:
        return ForgeEvent(repository, pull=number)
    commits = [_at(payload, key, "head_sha") for key in COMMITS]
    for commit in (*commits, _at(payload, "after"), _at(payload, "sha")):
        if isinstance(commit, str) and re.fullmatch(r"(?!0+$)[\da-f]{40,64}", commit, re.A):
            return ForgeEvent(repository, commit=commit)
    return None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
