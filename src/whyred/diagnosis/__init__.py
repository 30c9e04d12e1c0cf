"""Find out why a test fails, and prove it."""
