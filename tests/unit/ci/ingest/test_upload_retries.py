"""Uploading to a server that fails at first."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from whyred.ci.history.model import Upload
from whyred.ci.ingest import destinations
from whyred.core.errors import UsageError
from whyred.reports.contents import Run

UPLOAD = "u" * 16


def test_an_upload_is_tried_again_until_it_has_a_receipt(monkeypatch):
    replies = [(503, b""), (429, b""), None, (200, b'{"new": true}'), (200, b"<a login page>")]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if reply := replies.pop(0) if replies else (502, b""):
                self.send_response(reply[0])
                self.end_headers()
                self.wfile.write(reply[1])

    monkeypatch.setenv("WHYRED_UPLOAD_TOKEN", UPLOAD)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as unsteady:
        threading.Thread(target=unsteady.serve_forever, daemon=True).start()
        waits, url = [], f"http://127.0.0.1:{unsteady.server_port}"
        with destinations.on_server(url, waits.append) as put:
            assert put(Upload(Run("c", "j"))) and waits == [1, 2, 4]
            for why in ("did not take it", "502"):
                with pytest.raises(UsageError, match=why):
                    put(Upload(Run("c", "j")))
        unsteady.shutdown()
