"""The rules for shards and slow lists. They do no I/O."""
