"""Undo what trials do to files."""
