"""A write repeated with the same Idempotency-Key is done once, and gets its first answer again."""

import json
import math
from datetime import timedelta
from typing import Any, TypeVar

from lastgood.chassis.context import Context
from lastgood.chassis.db.database import Reader, Transaction
from lastgood.chassis.errors import Conflict
from lastgood.chassis.identity import Person
from lastgood.chassis.ids import new_id
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Shape
from lastgood.chassis.storage import idempotency_keys

A = TypeVar("A", bound=Shape | None)

KEPT_FOR = timedelta(days=1)


class AlreadyDone(Exception):
    def __init__(self, person: Person, answer: Any, is_job: bool) -> None:
        self.person = person
        self.answer = answer
        self.is_job = is_job


class IdempotentWrite:
    def __init__(self, context: Context, person: Person, key: str | None, route: str) -> None:
        self._context = context
        self._person = person
        self.key = key
        self._route = route
        self._digest = ""

    async def check(self, content: bytes) -> None:
        """Say what the request holds. Raises AlreadyDone if the same request was carried out before."""
        if self.key:
            # Keyed, because a request may hold a password.
            self._digest = self._context.keys.digest("idempotency", self._route.encode() + b"\n" + content)
            await self.check_again()

    async def check_again(self) -> None:
        if self._digest:
            async with self._context.db.read() as db:
                await self._raise_if_done(db)

    def asset_id(self, prefix: str) -> str:
        """The same for a repeat, so that it finds whatever the first try left under that id."""
        if not self._digest:
            return new_id(prefix)
        # A key is free again after a day, and must then give another id.
        request = f"{self._context.clock():%F} {self._person.id} {self._digest} {self.key}"
        return f"{prefix}_{self._context.keys.digest('asset id', request.encode())[:26]}"

    async def record(self, tx: Transaction, answer: A) -> A:
        """Store the answer in the write's own transaction. If a twin request got there first, roll back."""
        if self.key:
            stored = {
                "answer": answer.model_dump(mode="json") if isinstance(answer, Shape) else None,
                "is_job": isinstance(answer, Job),
                "token_ends": self._token_ends(),
            }
            if not await tx.insert_new(
                idempotency_keys,
                user_id=self._person.id,
                key=self.key,
                request_digest=self._digest,
                sealed_answer=self._context.keys.seal(json.dumps(stored)),
                created_at=self._context.clock(),
            ):
                await self._raise_if_done(tx)
        return answer

    async def _raise_if_done(self, db: Reader) -> None:
        keys = idempotency_keys.c
        row = await db.first(
            idempotency_keys.select().where(keys.user_id == self._person.id, keys.key == self.key)
        )
        if row is None:
            return
        if row.request_digest != self._digest:
            raise Conflict(
                "idempotency_key_reused", "This Idempotency-Key was already used for another request."
            )
        stored = json.loads(self._context.keys.unseal(row.sealed_answer))
        # An answer can hold a token, a link or a secret that lasts as long as the token that asked for it.
        if not stored["is_job"] and self._token_ends() < stored.get("token_ends", math.inf):
            raise Conflict(
                "idempotency_key_reused", "This Idempotency-Key was used with a token that lasts longer."
            )
        raise AlreadyDone(self._person, stored["answer"], stored["is_job"])

    def _token_ends(self) -> float:
        return self._person.expires_at.timestamp() if self._person.expires_at else math.inf


async def forget_old_keys(context: Context) -> None:
    async with context.db.transaction() as tx:
        await tx.run(
            idempotency_keys.delete().where(idempotency_keys.c.created_at < context.timekeeper.ago(KEPT_FOR))
        )
