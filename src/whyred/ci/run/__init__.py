"""Run pytest under supervision in CI, so that a crash or hang loses no other test's result."""
