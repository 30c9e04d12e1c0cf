"""Copies of Redis databases, which lie on the same server under unused numbers."""
