"""A file for each cause. Each varies one thing and asks the inquiry for trials."""
