"""The rules of triage. They do no I/O, so every caller gets the same answer."""
