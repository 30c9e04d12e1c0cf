"""Algorithms that are given a question to ask, never a process."""
