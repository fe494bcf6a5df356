"""What carries events from an outbox to the subscribers, and the embedded way of doing so."""

from collections.abc import Sequence
from typing import Protocol

from lastgood.chassis.loops import Loop
from lastgood.events.outbox import Message, Sender
from lastgood.events.received import Subscriber


class Transport(Sender, Protocol):
    def subscribe(self, subscriber: Subscriber) -> Sequence[Loop]:
        """Returns the loops that must run for its events to arrive."""

    async def is_ready(self) -> bool: ...

    async def close(self) -> None: ...


class EmbeddedTransport:
    """Copies events straight into each subscriber's database. All must subscribe before a relay starts."""

    def __init__(self) -> None:
        self._subscribers: dict[str, Subscriber] = {}

    async def send(self, producer: str, messages: Sequence[Message]) -> None:
        for subscriber in self._subscribers.values():
            if producer in subscriber.producers:
                await subscriber.receive([message.body for message in messages])

    def subscribe(self, subscriber: Subscriber) -> Sequence[Loop]:
        self._subscribers[subscriber.name] = subscriber
        return ()

    async def is_ready(self) -> bool:
        return True

    async def close(self) -> None:
        self._subscribers.clear()
