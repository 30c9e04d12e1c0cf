"""Run the server and each repository's bot until Ctrl-C."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import uvicorn

from whyred.core.errors import UsageError
from whyred.core.processes import end_children
from whyred.frontends.api.server import Site, running
from whyred.frontends.web.app import make_app
from whyred.frontends.web.pages import Pages

SHUTDOWN_TIMEOUT = 10  # Seconds for open requests to finish
LONGEST_WARM_UP = 10  # Seconds for which the first pages are computed before any is served


def serve(sites: Sequence[Site], host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve the sites, and call `ready` with the URL once the port is open."""
    pages = [Pages(site, sites) for site in sites]
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        stack.callback(end_children)  # A page that is being computed may be running git.
        config = uvicorn.Config(
            make_app(pages),
            log_level="warning",
            lifespan="off",
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
        )
        stack.enter_context(running(sites))
        warmed = [event for each in pages for event in each.start_refreshing()]
        deadline = time.monotonic() + LONGEST_WARM_UP
        for event in warmed:
            event.wait(deadline - time.monotonic())
        name = f"[{host}]" if ":" in host else host
        ready(f"http://{name}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(f"cannot listen on {host}:{port}: {why}", "try another --port") from None
    # Without this, a short page waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
