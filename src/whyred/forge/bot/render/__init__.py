"""Render what the bot posts, in Markdown."""
