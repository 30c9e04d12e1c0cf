"""Find where tests spend time and memory, and split their loops."""
