"""Whose fault a commit's failures are: gather the evidence, and hand it to `policy.triage`."""
