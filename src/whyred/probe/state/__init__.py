"""See what a culprit changes, put chosen changes back, and find the lines that made them."""
