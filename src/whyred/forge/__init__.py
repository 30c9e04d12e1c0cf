"""Work with a forge such as GitHub or Gitea: read its builds, and act on pull requests."""
