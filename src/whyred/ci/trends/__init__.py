"""Report how tests behave over time: flakiness, errors, and when failures began."""
