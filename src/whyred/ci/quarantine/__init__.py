"""Manage the quarantine: the tests that run but cannot fail a job."""
