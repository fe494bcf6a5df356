"""The part of the sample that 0.1.0 lacks: a closed ledger, holds in view and run, and the ways out."""

from pathlib import Path

from tests.support.api import secret_of
from tests.support.projects import Project, sql

TABLES = ("ledger", "booked", "doubled", "rates", "drops")
# By a path that is the same wherever the folder is unpacked.
_DROP = Path("/proc/self/cwd/shop/drop")


def month(number, *amounts):
    rows = (f"{number}{at},2026-{number:02}-1{at},{each}\n" for at, each in enumerate(amounts))
    return "id,day,amount\n" + "".join(rows)


async def fill(platform, warehouse_url):
    """Returns the secrets of a link and of a limited token."""
    admin = platform.first_admin
    ledger = await _add_close(platform)
    await _add_folder(admin)
    await _add_destination(platform, warehouse_url)
    return {
        "link": secret_of(await admin.post(f"/tables/{ledger}/links", {"name": "Sheet"})),
        "token": (await admin.post("/me/tokens", {"name": "Reader", "scope": "read"}))["token"],
    }


async def _add_close(platform):
    """January is closed and signed off at 30, February adds 12, and a late file, an edit and a run are held."""
    admin = platform.first_admin
    ledger = await admin.source("ledger", month(1, 10, 20))
    await admin.put(f"/sources/{ledger}/loading", {"mode": "append"})
    await admin.post(f"/sources/{ledger}/guard/checks", {"kind": "unique", "columns": ["id"]})
    await admin.post(f"/sources/{ledger}/closings", {"dateColumn": "day", "through": "2026-01-31"})
    booked = await admin.view("booked", "select day, amount from ledger")
    kpi = await admin.kpi("Booked", "select sum(amount) from booked", maxChangePercent=50)
    await admin.post("/sign-offs", {"assetId": kpi, "name": "January"})
    assert (await admin.replace(ledger, month(2, 5, 7)))["status"] == "completed"
    await platform.settle()

    step = sql("twice", "select id, amount * 2 as amount from ledger") | {"table": "doubled"}
    project = await Project.of(admin, step, name="Books")
    await project.run()
    await admin.put(f"{project.path}/steps/twice", {"kind": "sql", "code": f"{step['code']} where false"})
    held = [
        await project.run(),
        await admin.patch(
            f"/views/{booked}", {"sql": "select day, amount * 2 as amount from ledger"}, wait=120
        ),
        await admin.replace(ledger, "id,day,amount\n19,2026-01-31,1\n"),
    ]
    assert [each["status"] for each in held] == ["held"] * 3, held
    return ledger


async def _add_folder(admin):
    (_DROP / "drops").mkdir(parents=True)
    (_DROP / "drops" / "january.csv").write_text(month(1, 1, 2), "utf-8")
    new = {"name": "Drop", "kind": "files", "url": str(_DROP), "tables": [{"name": "drops"}]}
    job = await admin.post(f"/connectors/{(await admin.post('/connectors', new))['id']}/sync", wait=120)
    assert job["status"] == "completed", job


async def _add_destination(platform, url):
    """It has delivered, and has stopped since its owner left."""
    admin = platform.first_admin
    owner, rates = await admin.person("Loader"), await admin.source("rates", "currency,rate\nEUR,1.10\n")
    await admin.patch(f"/sources/{rates}/guard", {"static": True})
    await admin.put(f"/assets/{rates}/marks", {"subject": "definition", "digests": ["0"]})
    await admin.grant(rates, owner)
    await owner.post(
        "/destinations", {"name": "Warehouse", "kind": "postgres", "url": url, "tables": [rates]}
    )
    await platform.settle()
    await admin.patch(f"/users/{owner.id}", {"active": False})
    # Each failed try doubles the pause, until it outlasts the reading of the answers.
    for seconds in (30, 31, 61, 121, 241):
        await platform.advance(seconds=seconds)
