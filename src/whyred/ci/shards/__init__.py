"""Plan shards and slow lists from the times in the history."""
