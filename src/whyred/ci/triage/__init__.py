"""Decide which of a commit's failures it caused. `workflow` gathers evidence for `rules`."""
