"""`expect_exit` with real processes."""

import os
import signal
import sys

from whyred.exits import expect_exit


def test_expected_endings_pass():
    expect_exit(os.abort, signal.SIGABRT)
    expect_exit(os.abort, (10, -6))
    expect_exit(sys.exit, (signal.SIGABRT, 6), args=[6])
    expect_exit(sys.exit, {0: 0, 1: 1, 2: (2, 7)}, ranks=3)
