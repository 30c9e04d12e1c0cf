"""Give trials copies of the servers that outlive them, and guard those that cannot be copied."""
