"""What the history says of tests over time."""
