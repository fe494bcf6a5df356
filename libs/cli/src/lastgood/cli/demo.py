"""Fills an installation with the demo, through the same API that anyone else uses."""

import logging
from typing import Any

import httpx

from lastgood.chassis.context import BareContext
from lastgood.chassis.errors import Problem
from lastgood.chassis.identity import Person
from lastgood.chassis.peers import answer_of
from lastgood.cli import demo_data

log = logging.getLogger(__name__)


async def seed_once(context: BareContext) -> None:
    done = context.settings.data_dir / "demo-added"
    if done.exists():
        return
    try:
        admin = Person.model_validate(await context.peers.call("catalog", "GET", "/internal/first-admin"))
        await _Demo(context, admin).seed()
    except Problem as problem:
        log.warning("The demo was not added in full: %s", problem.message)
    done.touch()


class _Demo:
    def __init__(self, context: BareContext, admin: Person) -> None:
        self._context = context
        self._admin = admin

    async def seed(self) -> None:
        today = self._context.clock().date()
        await self._upload("POST", "/sources", "orders.csv", demo_data.orders(today))
        await self._upload("POST", "/sources", "customers.csv", demo_data.customers())
        expenses = await self._upload("POST", "/sources", "expenses.csv", demo_data.expenses(today))
        # An export that failed and left an empty file. The table keeps its rows.
        await self._upload("PUT", f"/sources/{expenses['assetId']}/file", "expenses.csv", "")

    async def _upload(self, method: str, path: str, file_name: str, text: str) -> Any:
        form = httpx.Request(method, "/", files={"file": (file_name, text.encode())})
        headers = {"content-type": form.headers["content-type"]}
        response = await self._context.peers.send(
            "ingest",
            method,
            f"/api/v1{path}?wait=60",
            person=self._admin,
            headers=headers,
            content=form.read(),
        )
        return await answer_of(response, "ingest")
