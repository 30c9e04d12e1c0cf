"""The features that build on a history of CI runs."""
