"""GitHub and Gitea, behind the interface in `forge.py`."""
