"""A sample project with a history, for `whyred serve --demo`."""
