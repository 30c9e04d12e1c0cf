"""The fixtures are in `support/`, which is on the path so that tests can import its helpers."""

pytest_plugins = [
    "projects",
    "simulation",
    "planted_secrets",
    "repositories",
    "histories",
    "browsers",
    "forges",
    "fake_github",
    "stages",
    "indexes",
    "proposals",
    "databases",
]
