"""Private state of well-known libraries, and the public calls that read and set it."""

import re

from msgspec.structs import replace

from whyred.trials.model.state import Change

# A pattern for the state's name, then the module, its getter, and a call that sets it to `saved`
ACCESSORS = [
    (
        r"events\._event_loop_policy$",
        "asyncio",
        "get_event_loop_policy()",
        "set_event_loop_policy(saved)",
    ),
    (r"trans_real\._active\b", "django.utils.translation", "", "deactivate()"),
    (r"django\.utils\.timezone\._active\b", "django.utils.timezone", "", "deactivate()"),
    (r"django\.urls\.base\._prefixes\b", "django.urls", "", "clear_script_prefix()"),
    (
        r"logging\._logRecordFactory$",
        "logging",
        "getLogRecordFactory()",
        "setLogRecordFactory(saved)",
    ),
    (r"logging\._loggerClass$", "logging", "getLoggerClass()", "setLoggerClass(saved)"),
    (
        r"_default_context\._actual_context$",
        "multiprocessing",
        "get_start_method(allow_none=True)",
        "set_start_method(saved, force=True)",
    ),
    (r"structlog\._config\._CONFIG\b", "structlog", "get_config()", "configure(**saved)"),
]


def as_setting(change: Change) -> Change:
    """Describe the change through the library's public getter and setter, if we know them."""
    for pattern, module, get, put in ACCESSORS:
        if change.origin != "project" and re.search(pattern, change.name):
            calls = {"getter": get and f"{module}.{get}", "setter": f"{module}.{put}"}
            named = {"root": module, "owner": calls["getter"] or module, "path": "", "key": None}
            return replace(change, kind="setting", root_kind="process", **calls, **named)
    return change


def is_private(change: Change, diff: str) -> bool:
    """Check if the patch names a private part of a library on the way to that state."""
    added = "".join(re.findall(r"^\+.*", diff, re.M))
    names = re.findall(r"\.(_[a-zA-Z]\w*)", change.name) if change.origin != "project" else ()
    return any(re.search(rf"\b{name}\b", added) for name in names)
