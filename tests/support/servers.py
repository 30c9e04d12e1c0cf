"""`whyred serve`, as a process."""

import re
import signal
from contextlib import contextmanager

import httpx2
from stages import COMMAND


@contextmanager
def served(project, *flags):
    """A client of it. Ctrl-C must end it, and all that it started; its log is then `client.log`."""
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
