"""Receive each request's body before the application runs, so that a stalled upload holds no thread."""

import asyncio
from collections import deque

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_TIMEOUT_SECONDS = 30.0  # without receiving a byte


class UploadTimeoutMiddleware:
    """Respond 408 to a stalled upload. It buffers the body, whose size `AuthMiddleware` must first limit."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        try:
            messages = await _receive_body(receive)
        except TimeoutError:
            detail = f"The upload stalled: no data arrived for {UPLOAD_TIMEOUT_SECONDS:g} seconds."
            await JSONResponse({"detail": detail}, 408, {"Connection": "close"})(scope, receive, send)
            return

        async def replay_messages() -> Message:
            return messages.popleft() if messages else await receive()

        if messages[-1]["type"] != "http.disconnect":
            await self.app(scope, replay_messages, send)


async def _receive_body(receive: Receive) -> deque[Message]:
    """Return the messages up to the end of the body, or up to a disconnect."""
    messages: deque[Message] = deque()
    while not messages or messages[-1].get("more_body"):
        async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
            messages.append(await receive())
    return messages
