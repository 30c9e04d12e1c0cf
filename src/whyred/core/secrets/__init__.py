"""Keep secrets out of all that we print, store or publish."""
