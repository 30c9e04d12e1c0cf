"""Take what `whyred ingest --server` has read."""

import asyncio
import time
import zlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from whyred.ci.history.model import LARGEST_UPLOAD, StoredDiagnosis, Upload
from whyred.ci.history.opening import opened
from whyred.ci.history.writing import add_diagnosis, add_file
from whyred.core.files import UNREADABLE
from whyred.diagnosis.document import explanation
from whyred.frontends.api.server import Site
from whyred.frontends.web.access import body_of

GZIP = 31  # zlib's name for it


class Uploads:
    def __init__(self, site: Site) -> None:
        # Writers take turns anyway. Waiting here keeps the threads for the readers.
        self.site, self._turn = site, asyncio.Lock()

    async def receive(self, request: Request) -> Response:
        self.site.access.check_uploader(request)
        body = await body_of(request, LARGEST_UPLOAD)
        is_packed = request.headers.get("content-encoding") == "gzip"
        async with self._turn:
            is_new = await run_in_threadpool(self._store, body, is_packed)
        return JSONResponse({"format": 1, "new": is_new})

    def _store(self, body: bytes, is_packed: bool) -> bool:
        upload = _decoded(body, is_packed)
        run = replace(
            upload.run, at=min(upload.run.at, time.time())
        )  # A runner's clock may be off.
        with opened(self.site.db, self.site.project, create=True) as store:
            if not upload.contents:
                return add_diagnosis(store, StoredDiagnosis.of(run, upload.diagnosis))
            return add_file(store, run, upload.contents)


def _decoded(body: bytes, is_packed: bool) -> Upload:
    try:
        body = zlib.decompressobj(GZIP).decompress(body, LARGEST_UPLOAD + 1) if is_packed else body
        if len(body) > LARGEST_UPLOAD:
            raise HTTPException(413, f"It unpacks to more than {LARGEST_UPLOAD >> 20} MiB.")
        upload = msgspec.json.decode(body, type=Upload)
        if any("\0" in text for text in _names(upload)):
            raise ValueError("it has a NUL in a name or an error")
    except (zlib.error, *UNREADABLE) as error:
        raise HTTPException(400, f"That is not an upload of this whyred: {error}") from None
    return upload


def _names(upload: Upload) -> Iterator[str]:
    """All that the store keeps in columns; reading it checks it."""
    if upload.contents:
        for entry in (entry for batch in upload.contents.unpacked() for entry in batch):
            yield entry.test
            yield from (part for each in entry.signatures for part in msgspec.structs.astuple(each))
    elif (found := read_document(upload.diagnosis)) and found.confirmed:
        yield found.test
    else:
        raise ValueError("it holds no confirmed diagnosis")
