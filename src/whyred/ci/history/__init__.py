"""The store: results and diagnoses over time, in SQLite or PostgreSQL."""
