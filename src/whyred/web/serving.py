"""Listen until Ctrl-C, with each repository's bot at work beside."""

import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import uvicorn

from whyred.model.errors import UsageError
from whyred.web.app import make_app
from whyred.web.sites import Site, check_apart

LONGEST_STOP = 10  # Seconds for the requests in hand


def serve(sites: Sequence[Site], host: str, port: int, ready: Callable[[str], None]) -> None:
    """`ready` is told its URL."""
    check_apart(sites)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        config = uvicorn.Config(
            make_app(sites),
            log_level="warning",
            lifespan="off",
            server_header=False,
            timeout_graceful_shutdown=LONGEST_STOP,
        )
        for watch in filter(None, (site.watch for site in sites)):
            stack.enter_context(watch)
        name = f"[{host}]" if ":" in host else host
        ready(f"http://{name}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(f"cannot listen on {host}:{port}: {why}", "try another --port") from None
