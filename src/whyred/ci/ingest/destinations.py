"""Send what an ingest has read to a store or to a server."""

import gzip
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from whyred import __version__
from whyred.ci.history.masking import masked_contents
from whyred.ci.history.model import LARGEST_UPLOAD, UPLOAD_TOKEN, StoredDiagnosis, Upload
from whyred.ci.history.opening import opened
from whyred.ci.history.writing import add_diagnosis, add_file
from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE
from whyred.core.secrets.masking import masked

Destination = Callable[[Upload], bool]  # Returns whether the upload was new.
WAITS = (1, 2, 4, 8, 15, 30)  # Seconds; enough for a server to restart
UPLOAD_TIMEOUT = 660  # Seconds; a little more than the server waits for its store


class TooLarge(UsageError):
    pass


class _UploadReply(msgspec.Struct):
    new: bool | None = None
    error: str = ""


@contextmanager
def in_store(address: str | None, project: Path) -> Iterator[Destination]:
    def put(upload: Upload) -> bool:
        if upload.contents:
            return add_file(store, upload.run, upload.contents)
        return add_diagnosis(store, StoredDiagnosis.of(upload.run, upload.diagnosis))

    with opened(address, project, create=True) as store:
        yield put


@contextmanager
def on_server(url: str, pause: Callable[[float], None] = time.sleep) -> Iterator[Destination]:
    """Upload with retries on transient errors, which is safe as the server ignores repeats."""
    import httpx2

    from whyred.core.secrets.variables import secret

    if not re.fullmatch(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w./~-]*)?", url):
        raise UsageError("--server is not a plain URL", "write it as https://HOST, or with /r/NAME")
    if not (token := secret(UPLOAD_TOKEN)):
        raise UsageError(f"{UPLOAD_TOKEN} is not set", "set it to the same value as on the server")
    headers = {"Authorization": f"Bearer {token}", "User-Agent": f"whyred/{__version__}"}
    headers |= {"Content-Type": "application/json", "Content-Encoding": "gzip"}

    def put(upload: Upload) -> bool:
        body = _packed(upload)
        for wait in (*WAITS, 0):
            try:
                reply = client.post(f"{url.rstrip('/')}/api/upload", content=body)
                answer = _upload_reply(reply.content)
                if reply.is_success and answer.new is not None:
                    return answer.new
                why = f"status {reply.status_code}. {answer.error[:300]}".strip()
                if reply.status_code < 500 and reply.status_code not in (408, 429):
                    kind = TooLarge if reply.status_code == 413 else UsageError
                    raise kind(
                        f"{url} did not take it: {why}", f"check --server and {UPLOAD_TOKEN}"
                    )
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                why = type(error).__name__
            pause(wait)
        raise UsageError(f"cannot upload to {url}: {why}", "check the server, and ingest again")

    with httpx2.Client(
        headers=headers, timeout=httpx2.Timeout(UPLOAD_TIMEOUT, connect=20)
    ) as client:
        yield put


def _packed(upload: Upload) -> bytes:
    contents = upload.contents and masked_contents(upload.contents)
    upload = replace(upload, contents=contents, diagnosis=masked(upload.diagnosis))
    if len(data := msgspec.json.encode(upload)) > LARGEST_UPLOAD:
        message = f"its results take more than the {LARGEST_UPLOAD >> 20} MiB of one upload"
        raise TooLarge(message, "split it, or ingest with --db")
    return gzip.compress(data, 3)


def _upload_reply(data: bytes) -> _UploadReply:
    try:
        return msgspec.json.decode(data, type=_UploadReply)
    except UNREADABLE:
        return _UploadReply()
