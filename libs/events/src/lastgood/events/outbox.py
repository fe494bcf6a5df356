"""An event is written in the transaction that makes it true, and stays until a transport has taken it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lastgood.chassis.context import Context
from lastgood.chassis.db.database import NUMBERS, Transaction
from lastgood.events.contracts import Event
from lastgood.events.envelope import wrap
from lastgood.events.storage import outbox

OUTBOX_SIGNAL = "outbox"
BATCH = 500

# Kafka refuses a request over 1 MiB, and a refused event would block all those behind it.
MAX_EVENT_BYTES = 900_000

_OLDEST = outbox.select().order_by(outbox.c.number).limit(BATCH)
_FORGET = outbox.delete().where(outbox.c.number.in_(NUMBERS))


@dataclass(frozen=True)
class Message:
    subject: str
    body: bytes


class Sender(Protocol):
    async def send(self, producer: str, messages: Sequence[Message]) -> None:
        """Return only when every message is safe on the other side."""


class Outbox:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def add(self, tx: Transaction, event: Event) -> None:
        now = self._context.clock()
        body = wrap(event, self._context.name, now).model_dump_json().encode()
        if len(body) > MAX_EVENT_BYTES:
            raise ValueError(f"A {event.event_type} event of {len(body)} bytes is too large to send")
        await tx.insert(outbox, subject=event.asset_id, body=body, created_at=now)
        tx.signal(OUTBOX_SIGNAL)

    async def relay(self, sender: Sender) -> bool:
        """Send a batch, then delete exactly those rows.

        There is no high-water mark, because row 11 can commit before row 10. A crash between the two
        steps, or a second replica, sends an event twice; receivers drop the repeat by its id.
        """
        async with self._context.db.read() as db:
            rows = await db.all(_OLDEST)
        if rows:
            await sender.send(self._context.name, [Message(row.subject, row.body) for row in rows])
            async with self._context.db.transaction() as tx:
                await tx.run(_FORGET, numbers=[row.number for row in rows])
        return len(rows) == BATCH
