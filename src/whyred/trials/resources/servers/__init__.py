"""Guard the servers that outlive a trial."""
