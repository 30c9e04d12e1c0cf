"""Read and edit the user's Python files."""
