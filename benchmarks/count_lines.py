"""A pytest plugin for `splitting.py` that counts how often each line of the test's file runs."""

import json
import linecache
import sys
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

import pytest

counts: Counter[str] = Counter()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    file = str(item.path)

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename != file:
            return None
        if event == "line":
            counts[linecache.getline(file, frame.f_lineno).strip()] += 1
        return trace

    sys.settrace(trace)
    yield
    sys.settrace(None)


def pytest_unconfigure() -> None:
    print("LINES", json.dumps(counts))
