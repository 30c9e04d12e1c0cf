"""Rewrite a test so that each iteration of its loop is a test of its own."""
