"""Treat the contents of PostgreSQL, Redis and SQLite as state."""
