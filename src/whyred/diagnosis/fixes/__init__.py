"""Propose patches for leaks in the style of the user's file, and verify them."""
