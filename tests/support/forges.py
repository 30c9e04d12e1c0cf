"""A real Gitea, GitHub's OpenAPI description, and a stub server. All listen on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jsonschema
import pytest

SERVICES = Path(sys.prefix, "services")
GITEA_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
"""


@pytest.fixture(scope="session")
def gitea():
    """Start Gitea, and yield a client of its API as the administrator `bot`."""
    found = shutil.which("gitea", path=f"{os.environ['PATH']}{os.pathsep}{SERVICES}/gitea/bin")
    assert found, "Gitea is not installed: use `make test-services`"
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        program = shutil.copy(found, folder)  # That user may not be let into our folders.
        (settings := Path(folder, "custom/conf/app.ini")).parent.mkdir(parents=True)
        settings.write_text(GITEA_SETTINGS.format(port=port))
        for path in (folder, *Path(folder).rglob("*")) if user else ():
            shutil.chown(path, user)
        variables = {"GITEA_WORK_DIR": folder, "HOME": folder, "PATH": os.defpath}
        variables["USER"] = user or os.environ.get("USER", "")
        options = {"user": user, "cwd": folder, "env": variables}

        def run(words):
            return subprocess.check_output([program, *words.split()], text=True, **options).strip()

        run("migrate")
        run(
            "admin user create --admin --username bot --random-password "
            "--email bot@example.invalid --must-change-password=false"
        )
        token = run("admin user generate-access-token --username bot --scopes all --raw")
        headers, url = {"Authorization": f"Bearer {token}"}, f"http://127.0.0.1:{port}/api/v1"
        server = subprocess.Popen([program, "web"], stdout=subprocess.DEVNULL, **options)
        try:
            with httpx2.Client(
                base_url=url, headers=headers, timeout=120, trust_env=False
            ) as client:
                while server.poll() is None:
                    with suppress(httpx2.TransportError):
                        client.get("/version")
                        break
                    time.sleep(0.1)
                client.token, client.address = token, url
                yield client
        finally:
            server.kill()
            server.wait()


class Description:
    def __init__(self):
        def with_null(value):
            """Translate OpenAPI 3.0's `nullable` into JSON Schema."""
            return (
                {"anyOf": [value, {"type": "null"}]} if value.pop("nullable", 0) is True else value
            )

        self.document = json.loads((SERVICES / "github.json").read_text(), object_hook=with_null)
        paths = sorted(self.document["paths"], key=lambda path: path.count("{"))
        self.patterns = [(re.compile(re.sub(r"\{[\w-]+\}", "[^/]+", p)), p) for p in paths]

    def resolved(self, value):
        while "$ref" in value:
            *_, kind, name = value["$ref"].split("/")
            value = self.document["components"][kind][name]
        return value

    def operation(self, asked):
        """Validate the request, and return its operation."""
        method, path, query = asked.method.lower(), asked.path, asked.query
        fitting = (each for pattern, each in self.patterns if pattern.fullmatch(path))
        operation = next(o[method] for o in map(self.document["paths"].get, fitting) if method in o)
        listed = map(self.resolved, operation.get("parameters", ()))
        parameters = {each["name"]: self.resolved(each["schema"]) for each in listed}
        if method != "get":
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self.check(asked.body, schema)
            assert asked.body.keys() <= schema.get("anyOf", [schema])[0]["properties"].keys()
        for name, value in query.items():
            self.check(
                int(value) if parameters[name]["type"] == "integer" else value, parameters[name]
            )
        return operation

    def reply(self, operation, status, given):
        """Add the required fields to `given`, and validate it."""
        response = self.resolved(operation["responses"][str(status)])
        if given is None:
            return None
        schema = response["content"]["application/json"]["schema"]
        self.check(body := self.filled(schema, given), schema)
        return body

    def filled(self, schema, given=...):
        schema = self.resolved(schema)
        if parts := schema.get("allOf"):
            return self.filled(parts[0], given)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            is_null = given is None or (given is ... and {"type": "null"} in choices)
            return None if is_null else self.filled(choices[0], given)
        if schema.get("type") == "array":
            return [self.filled(schema["items"], each) for each in ([] if given is ... else given)]
        if schema.get("type") == "object":
            values = dict.fromkeys(schema.get("required", ()), ...) | (
                {} if given is ... else given
            )
            return {key: self.filled(schema["properties"][key], v) for key, v in values.items()}
        usual = schema.get("enum", [{"string": "x", "boolean": False}.get(schema.get("type"), 1)])
        return usual[0] if given is ... else given

    def check(self, value, schema):
        jsonschema.Draft4Validator(
            {"allOf": [schema], "components": self.document["components"]}
        ).validate(value)


@pytest.fixture(scope="session")
def description():
    assert (SERVICES / "github.json").exists(), "use `make test-services`"
    return Description()


Asked = namedtuple("Asked", "method path query headers body")


@contextmanager
def serving(answer):
    """Serve `answer`, which maps a request to a status, headers and a body. Yield the URL."""
    errors = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            parts = url.path, dict(parse_qsl(url.query)), self.headers, json.loads(data or "null")
            try:
                status, headers, body = answer(Asked(self.command, *parts))
            except Exception as error:
                errors.append(error)
                status, headers, body = 400, {}, b""
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    assert not errors
