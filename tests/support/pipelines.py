"""Pipelines over five orders, two of which are refunds that fail the rule `positive`."""

from dataclasses import dataclass

from tests.support.api import Api

ORDERS = "id,region,amount\n1,North,10\n2,South,-20\n3,North,30\n4,South,-400\n5,East,50\n"
GOOD = [[1, 10], [3, 30], [5, 50]]
MENDED = [[1, 10], [2, 20], [3, 30], [4, 400], [5, 50]]


def source(id="src", table="orders"):
    return {"id": id, "kind": "source", "table": table}


def transform(id, input, sql):
    return {"id": id, "kind": "transform", "input": input, "sql": sql}


def validate(id, input, quarantine="dlq.orders", limit=None, **rules):
    node = {"id": id, "kind": "validate", "input": input}
    node["rules"] = [
        {"id": name, "check": check} for name, check in (rules or {"positive": "amount > 0"}).items()
    ]
    node |= {"quarantine": {"table": quarantine}} if quarantine else {}
    return node | ({} if limit is None else {"maxFailedPercent": limit})


def target(input, table="clean", mode="replace", id="out"):
    key = {"key": ["id"]} if mode == "upsert" else {}
    return {"id": id, "kind": "target", "input": input, "table": table, "mode": mode, **key}


def ir(*nodes):
    return {"kind": "pipeline", "version": "1.0", "nodes": list(nodes)}


def usual(amount="amount", mode="replace", **checks):
    tidy = transform("tidy", "src", f"select id, {amount} as amount from src")
    return [source(), tidy, validate("v", "tidy", **checks), target("v", mode=mode)]


def counts(job):
    return {
        node["id"]: (node["rowsIn"], node["rowsOut"], node["rowsQuarantined"])
        for node in job["result"]["nodes"]
    }


@dataclass
class Pipeline:
    owner: Api
    id: str

    @classmethod
    async def of(cls, owner, *nodes, **fields):
        return cls(
            owner, (await owner.post("/pipelines", {"name": "Clean", "ir": ir(*nodes), **fields}))["id"]
        )

    @property
    def path(self):
        return f"/pipelines/{self.id}"

    async def put(self, *nodes):
        return await self.owner.put(f"{self.path}/ir", {"ir": ir(*nodes)})

    async def run(self):
        return await self.owner.post(f"{self.path}/run", wait=120)

    async def replay(self, run, wait=120):
        return await self.owner.post(f"{self.path}/run", {"replayRunId": run["id"]}, wait=wait)

    async def refusal_of_replay(self, run):
        refusal = await self.owner.refused("POST", f"{self.path}/run", {"replayRunId": run["id"]})
        assert (refusal.status, refusal.code) == (409, "replay_refused")
        return refusal.detail

    async def dlq(self, run, node="v", person=None, **query):
        return await (person or self.owner).get(f"/pipeline-runs/{run['id']}/dlq", node=node, **query)

    async def errors(self, person=None, **query):
        return await (person or self.owner).get(f"{self.path}/errors", **query)

    async def rows(self, table="clean"):
        return await self.owner.rows(f"select id, amount from {table} order by all")

    async def target_id(self):
        return (await self.owner.get(self.path))["nodes"][-1]["tableId"]
