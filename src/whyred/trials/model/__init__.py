"""The values that describe a trial and its outcome."""
