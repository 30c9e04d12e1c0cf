"""Keep the quarantine: what is in it, what belongs there, and what may leave."""
