"""Choose experiments, and prove what they suggest. The causes are plug-ins; see `cause.py`."""
