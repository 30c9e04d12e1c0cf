"""Receive the uploads of `whyred ingest --server`."""

import asyncio
import zlib
from collections.abc import Callable, Iterator

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from whyred.ci.history.model import LARGEST_UPLOAD, Upload
from whyred.core.files import UNREADABLE
from whyred.diagnosis.document import decode_diagnosis
from whyred.frontends.api.server import Site
from whyred.frontends.web.access import body_of, check_uploader

GZIP_WBITS = 31


class Uploads:
    def __init__(self, site: Site, on_stored: Callable[[], None]) -> None:
        # The store takes one writer at a time. Waiting here leaves the thread pool to readers.
        self.site, self.on_stored, self._lock = site, on_stored, asyncio.Lock()

    async def receive(self, request: Request) -> Response:
        check_uploader(request, self.site.access)
        body = await body_of(request, LARGEST_UPLOAD)
        is_gzipped = request.headers.get("content-encoding") == "gzip"
        async with self._lock:
            is_new = await run_in_threadpool(self._store, body, is_gzipped)
        self.on_stored()
        return JSONResponse({"format": 1, "new": is_new})

    def _store(self, body: bytes, is_gzipped: bool) -> bool:
        return self.site.store(_decode(body, is_gzipped))


def _decode(body: bytes, is_gzipped: bool) -> Upload:
    try:
        body = (
            zlib.decompressobj(GZIP_WBITS).decompress(body, LARGEST_UPLOAD + 1)
            if is_gzipped
            else body
        )
        if len(body) > LARGEST_UPLOAD:
            raise HTTPException(413, f"It unpacks to more than {LARGEST_UPLOAD >> 20} MiB.")
        upload = msgspec.json.decode(body, type=Upload)
        if any("\0" in text for text in _column_values(upload)):
            raise ValueError("it has a NUL in a name or an error")
    except (zlib.error, *UNREADABLE) as error:
        raise HTTPException(400, f"That is not an upload of this whyred: {error}") from None
    return upload


def _column_values(upload: Upload) -> Iterator[str]:
    """Yield the text that the store keeps in columns. Unpacking also validates the upload."""
    if upload.contents:
        for entry in (entry for batch in upload.contents.unpacked() for entry in batch):
            yield entry.test
            yield from (part for each in entry.signatures for part in msgspec.structs.astuple(each))
    elif (found := decode_diagnosis(upload.diagnosis)) and found.confirmed:
        yield found.test
    else:
        raise ValueError("it holds no confirmed diagnosis")
