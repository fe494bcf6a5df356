"""A project whose `total` step breaks when its source renames a column."""

from dataclasses import dataclass

from tests.support.api import Api

ORDERS = "id,region,amount\n1,North,10.50\n2,South,20.25\n3,North,30.00\n"
RENAMED = "id,region,net\n1,North,10.50\n2,South,20.25\n3,North,30.00\n4,South,5.00\n"
NEXT_MONTH = "id,region,net\n7,East,1.10\n8,West,2.20\n"
"""Renamed too, but it shares no row with ORDERS, so nothing bears the rename out."""
TOTAL = "select sum(amount) as total from orders"
MENDED = "select sum(net) as total from orders"


def sql(name, code):
    return {"name": name, "kind": "sql", "code": code}


def python(name, body, *inputs):
    code = f"import polars as pl\n\ndef run(inputs):\n    {body}\n"
    return {"name": name, "kind": "python", "code": code, "inputs": list(inputs)}


def commentary(name, *inputs):
    return {"name": name, "kind": "commentary", "code": "Say how it went.", "inputs": list(inputs)}


STEPS = [
    sql("total", TOTAL),
    sql("doubled", "select total * 2 as doubled from total"),
    sql("counted", "select count(*) as orders from orders"),
]


def statuses(job):
    return {step["name"]: step["status"] for step in job["result"]["steps"]}


@dataclass
class Project:
    owner: Api
    id: str
    source: str | None = None

    @classmethod
    async def of(cls, owner, *steps, source=None, **settings):
        """Unless a test asks for it, no change starts a run behind its back."""
        body = {"name": "Close", "steps": list(steps), "runOnChange": False} | settings
        return cls(owner, (await owner.post("/projects", body))["id"], source)

    @classmethod
    async def working(cls, owner, *steps, **settings):
        source = await owner.source("orders", ORDERS)
        project = await cls.of(owner, *steps or STEPS, source=source, **settings)
        assert (await project.run())["status"] == "completed"
        return project

    @property
    def path(self):
        return f"/projects/{self.id}"

    async def load(self, content):
        assert (await self.owner.replace(self.source, content))["status"] == "completed"

    async def run(self, wait=120):
        return await self.owner.post(f"{self.path}/runs", wait=wait)

    async def runs(self):
        return await self.owner.items(f"{self.path}/runs")

    async def step(self, name):
        return await self.owner.get(f"{self.path}/steps/{name}")

    async def rows(self, name):
        return (await self.step(name))["rows"]

    async def put(self, step):
        body = {field: value for field, value in step.items() if field != "name"}
        return await self.owner.put(f"{self.path}/steps/{step['name']}", body)

    async def cards(self, person=None):
        inbox = await (person or self.owner).items("/inbox")
        return [card for card in inbox if card["assetId"] == self.id]
