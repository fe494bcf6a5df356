"""A subscriber's webhook endpoint on loopback, which verifies with the reference library."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from standardwebhooks import Webhook

EVENTS = ["pipeline.failure", "pipeline.recovered"]


@dataclass(frozen=True)
class Post:
    path: str
    headers: dict[str, str]
    body: bytes

    def verified(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Endpoint:
    """Set `status` and `headers` to change its answer. While `gate` is clear, it trickles one that never ends."""

    def __init__(self):
        self.posts = []
        self.status, self.headers = 204, {}
        self.gate = asyncio.Event()
        self.gate.set()
        self.url = self.id = self.secret = None

    @asynccontextmanager
    async def listening(self, tls=None):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self.port = server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/hook"
        try:
            yield self
        finally:
            self.gate.set()
            server.close()

    @asynccontextmanager
    async def subscribed(self, admin, events=EVENTS, **fields):
        """Afterwards the webhook is deleted, so that nothing is sent to a port that we no longer hold."""
        async with self.listening():
            made = await admin.post("/webhooks", {"url": self.url, "events": events, **fields})
            self.id, self.secret = made["id"], made["secret"]
            try:
                yield self
            finally:
                await admin.send("DELETE", f"/webhooks/{self.id}")

    @property
    def messages(self):
        return [post.verified(self.secret) for post in self.posts]

    @property
    def heard(self):
        return [(message["type"], message["data"]["title"]) for message in self.messages]

    @property
    def text(self):
        return json.dumps(self.messages, ensure_ascii=False)

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            request, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.posts.append(Post(request.split()[1], headers, body))
            writer.write(f"HTTP/1.1 {self.status} Answer\r\nx-trickle: .".encode())
            while not self.gate.is_set():
                writer.write(b".")
                await writer.drain()
                await asyncio.sleep(0.05)
            rest = {"content-length": "0"} | self.headers
            writer.write(
                "".join(f"\r\n{name}: {value}" for name, value in rest.items()).encode() + b"\r\n\r\n"
            )
            await writer.drain()
        writer.close()
