"""Measure where a test or a suite spends time and memory."""
