"""A proxy that leads each trial's PostgreSQL and Redis connections to copies of its own."""
