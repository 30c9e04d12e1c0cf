"""Keeps Dask on loopback. To learn its own address, it opens a socket toward a public one."""

import os
import sys

LOOPBACK = (None, "", "127.0.0.1", "::1", "localhost")


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        with open(os.environ["REFUSED_HOSTS"], "a") as log:
            print(host, file=log)
        raise OSError(f"{host} is not loopback")


sys.addaudithook(guard)
