"""An invented project with a history, for `whyred serve --demo`."""
