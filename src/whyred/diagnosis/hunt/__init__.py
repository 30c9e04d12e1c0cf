"""Find a suite's flaky tests before CI does."""
