"""Exit codes in words."""

import signal

import pytest

from whyred.exits import codes


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        (-6, "SIGABRT", "killed by SIGABRT"),
        (-signal.SIGRTMIN - 2, "SIGRTMIN+2", "killed by SIGRTMIN+2"),
        (6, None, "ordinary exit with status 6; no signal killed it"),
        (250, None, "ordinary exit with status 250, which is what sys.exit(-6) gives"),
        (134, None, "no signal killed it, but a shell gives 128 + 6 when SIGABRT"),
        (0xC0000005, None, "STATUS_ACCESS_VIOLATION"),
        (-1073740791, None, "STATUS_STACK_BUFFER_OVERRUN"),
    ],
)
def test_codes_in_words(code, name, words):
    assert codes.signal_of(code) == name
    assert words in codes.explain(code)


@pytest.mark.parametrize("code", [1, 2, 10, 128, 255])
def test_a_common_status_is_not_tied_to_a_signal(code):
    assert codes.explain(code) == f"an ordinary exit with status {code}"
