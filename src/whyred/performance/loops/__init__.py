"""Analyse the loops in a test's source."""
