"""A runner collects a suite and carries out its trials."""
