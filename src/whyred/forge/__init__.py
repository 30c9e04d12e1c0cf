"""Work with GitHub and Gitea: read their builds, and act on their pull requests."""
