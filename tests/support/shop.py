"""A SQLite database with a connector on it."""

from dataclasses import dataclass

from tests.support.api import Api

ORDERS = {"name": "orders", "loadType": "incremental", "cursor": "n"}


@dataclass
class Shop:
    owner: Api
    db: object
    id: str
    sources: dict[str, str]

    @classmethod
    async def of(cls, owner, db, name="Shop"):
        db.run(
            "create table orders (id integer primary key, amount integer, n integer)",
            "insert into orders values (1, 10, 1), (2, 20, 2)",
            "create table regions (name text)",
            "insert into regions values ('North')",
        )
        made = await owner.post(
            "/connectors",
            {"name": name, "kind": db.kind, "url": db.url, "tables": [ORDERS, {"name": "regions"}]},
        )
        return cls(owner, db, made["id"], {each["name"]: each["sourceId"] for each in made["tables"]})

    @property
    def path(self):
        return f"/connectors/{self.id}"

    async def sync(self, **options):
        return await self.owner.post(f"{self.path}/sync", options or None, wait=120)

    async def total(self):
        return (await self.owner.rows("select sum(amount) from orders"))[0][0]

    def spoil(self):
        self.db.run("replace into orders values (9, 'CELLMARKER', 9)")

    def mend(self):
        self.db.run("replace into orders values (9, 90, 9)")


def outcomes(job):
    return {each["name"]: each["status"] for each in job["result"]["tables"]}


async def causes(person, kpi):
    trust = (await person.get(f"/kpis/{kpi}"))["trust"]
    return trust["state"], [each["code"] for each in trust["causes"]]
