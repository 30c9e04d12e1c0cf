"""What several features need, and what needs none of them."""
