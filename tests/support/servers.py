"""Run `whyred serve` as a process, and read its pages."""

import re
import signal
from contextlib import contextmanager

import httpx2
from stages import COMMAND

LISTS = "tests", "tests/slow", "tests/quarantine", "tests/diagnosed"
PATHS = "trunk", "pulls", *LISTS, "health", "search?q=x"


@contextmanager
def served(project, *flags):
    """Yield a client. Ctrl-C must then end the server and its children. It logs to `client.log`."""
    server = project.start(*COMMAND, "serve", "--port", "0", *flags)
    url = re.search(r"http://\S+/", server.stdout.readline())
    assert url, server.communicate()[1]
    with httpx2.Client(base_url=url[0], trust_env=False, timeout=120) as client:
        try:
            yield client
        finally:
            server.send_signal(signal.SIGINT)
            client.log = server.communicate()[1]
    assert server.returncode == 130 and "Traceback" not in client.log, client.log
    project.wait_for(lambda: not project.processes())


def get(client, path):
    """Return a page's JSON, and check that its HTML loads too."""
    page, reply = client.get(path), client.get(f"api/{path}")
    assert (page.status_code, reply.status_code) == (200, 200), reply.text
    assert reply.json()["format"] == 1
    return reply.json()
