"""Notices that a request's client has hung up, without taking any of the body from its route."""

import asyncio

from starlette.types import Message, Receive, Scope


class Departure:
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._receive = receive
        self._is_body_read = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._is_closed = False
        if scope["method"] == "GET":
            self._is_body_read.set()

    async def receive(self) -> Message:
        message = await self._receive()
        if not message.get("more_body"):
            self._is_body_read.set()
        return message

    def watch(self) -> asyncio.Future[None]:
        if self._is_closed:
            return asyncio.Future()
        self._watcher = self._watcher or asyncio.create_task(self._hung_up())
        return self._watcher

    def close(self) -> None:
        """Once the answer has begun, whatever work goes on is not for this client."""
        self._is_closed = True
        if self._watcher:
            self._watcher.cancel()

    async def _hung_up(self) -> None:
        await self._is_body_read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass
