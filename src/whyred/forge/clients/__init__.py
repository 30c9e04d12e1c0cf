"""The implementations of `whyred.forge.protocol` for GitHub and Gitea."""
