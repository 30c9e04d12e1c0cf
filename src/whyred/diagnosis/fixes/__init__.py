"""Patches for leaks, in the style of the file. `diagnose.mending` verifies them."""
