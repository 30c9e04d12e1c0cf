"""Add reports, logs and diagnoses to the history."""
