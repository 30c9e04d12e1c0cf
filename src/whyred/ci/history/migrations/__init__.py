"""Alembic's migration scripts. A released script must never change."""
