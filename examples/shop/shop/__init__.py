"""A tiny shop whose test suite has one order-dependent failure."""
