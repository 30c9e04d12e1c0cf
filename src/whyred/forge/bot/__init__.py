"""Act on a forge: the triage comment, commands, the known-good branch, issues and proposals."""
