"""Read JUnit XML. `parsing` yields cases, which become sessions to diagnose or entries to store."""
