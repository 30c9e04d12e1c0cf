"""Split a test's loop into separate tests, and measure whether that helps."""
