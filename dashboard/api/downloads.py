"""Stream a download, and release its database connection however the download ends."""

import asyncio
import logging
from collections.abc import Callable, Generator

from fastapi.responses import StreamingResponse
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.types import Message, Receive, Scope, Send

from db.connection import POOL_SIZE

MAX_DOWNLOADS = POOL_SIZE  # at once; the pool's overflow connections stay free for other requests
DOWNLOAD_TIMEOUT_SECONDS = 60.0  # for the client to accept one block
BLOCK_BYTES = 1 << 18

log = logging.getLogger("maskmap")


class DownloadResponse(StreamingResponse):
    """Streams the generator that `open_content` returns, while holding `semaphore`, and always closes it.

    Starlette abandons the iterator when the client disconnects. An exception from `open_content` is raised
    before the response starts, so the application's exception handlers apply to it.
    """

    def __init__(
        self,
        open_content: Callable[[], Generator[bytes]],
        semaphore: asyncio.Semaphore,
        headers: dict[str, str],
        media_type: str,
    ) -> None:
        super().__init__((), headers=headers, media_type=media_type)
        self.open_content, self.semaphore = open_content, semaphore

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_timeout(message: Message) -> None:
            body = message.get("body", b"")
            offsets = range(0, len(body), BLOCK_BYTES)
            blocks: list[Message] = [{**message, "body": body[offset : offset + BLOCK_BYTES]} for offset in offsets]
            for block in blocks or [message]:
                async with asyncio.timeout(DOWNLOAD_TIMEOUT_SECONDS):
                    await send(block)

        async with self.semaphore:
            content = await run_in_threadpool(self.open_content)
            self.body_iterator = iterate_in_threadpool(content)
            try:
                await super().__call__(scope, receive, send_with_timeout)
            except TimeoutError:
                log.warning("Closed a download of %s that stalled for %g s.", scope["path"], DOWNLOAD_TIMEOUT_SECONDS)
            finally:
                await run_in_threadpool(content.close)
