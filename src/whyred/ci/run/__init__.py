"""pytest under supervision, for CI: nothing is lost, and everything is recorded."""
