"""The ways in: the command line and the server, which both call `api`."""
