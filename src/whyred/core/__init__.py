"""Code that several features share, and that depends on none of them."""
