"""The texts that the bot posts, in Markdown."""
