"""Copies of PostgreSQL databases, which lie on the same server under other names."""
