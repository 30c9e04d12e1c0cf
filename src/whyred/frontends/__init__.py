"""The front ends: the command line and the server, which both call `api`."""
