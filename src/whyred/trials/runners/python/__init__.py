"""The runner for pytest, which works through the probe."""
