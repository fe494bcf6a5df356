"""What profiles and the automatic checks cost: each load goes to a table that has them, and to a twin that doesn't."""

import asyncio
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.installation import child_peak_mib, folder_and_postgres, running
from benchmarks.measure import print_header, print_row, spread
from benchmarks.syncing import CHANGED, Orders, recent
from tests.support.api import Api
from tools.make_orders import write_orders
from tools.postgres import Postgres

ROWS, PAIRS = 2_000_000, 5

Pairs = list[tuple[float, float]]
"""Seconds without the checks, and with them."""


class GrowingFile:
    """An export of every order so far. The same file twice is not what a good feed brings, so it gains a day each time."""

    DAYS, LAST_DAY = 730, date(2024, 12, 30)

    def __init__(self, path: Path, rows: int) -> None:
        self.path, self._rows, self._rows_a_day, self._day = path, rows, rows // self.DAYS, self.LAST_DAY
        write_orders(path, rows, 0, seed=1)

    def add_a_day(self) -> None:
        self._day += timedelta(days=1)
        write_orders(fresh := self.path.with_suffix(".day"), self._rows_a_day, 0, seed=self._day.toordinal())
        orders = pl.read_csv(fresh, infer_schema=False).with_columns(
            pl.col("order_id").cast(pl.Int64) + self._rows,
            pl.col("shipped_at").str.replace(r"^\S+", str(self._day + timedelta(days=2))),
            order_date=self._day,
        )
        with self.path.open("ab") as file:
            orders.write_csv(file, include_header=False)
        self._rows += len(orders)

    async def make_source(self, api: Api, name: str) -> str:
        with self.path.open("rb") as file:
            return await api.source(name, file, wait=300)

    async def replace(self, api: Api, source_id: str) -> float:
        """From the start of the upload to the job's end."""
        with self.path.open("rb") as file:
            started = time.perf_counter()
            job = await api.replace(source_id, file, wait=300)
        if job["status"] != "completed":
            raise RuntimeError(f"The load should have been published: {job}")
        return time.perf_counter() - started


async def switch_checks_off(api: Api, source_id: str) -> None:
    await api.put(f"/sources/{source_id}/guard", {"automatic": False})


async def require_profile(api: Api, source_id: str) -> None:
    if not (await api.get(f"/sources/{source_id}/guard"))["learned"]:
        raise RuntimeError("The table has no profile, so the figures would leave out its cost.")


async def uploads(folder: Path, file: GrowingFile) -> Pairs:
    async with running("embedded", folder / "uploads") as server:
        api, pairs = server.first_admin, []
        plain, checked = [await file.make_source(api, name) for name in ("plain", "checked")]
        await switch_checks_off(api, plain)
        for _ in range(PAIRS):
            file.add_a_day()
            pairs.append((await file.replace(api, plain), await file.replace(api, checked)))
            await require_profile(api, checked)
        return pairs


async def peak_mib(folder: Path, file: GrowingFile) -> float:
    """Over a first load and a second, on a server that does nothing else."""
    async with running("embedded", folder / file.path.stem) as server:
        source_id = await file.make_source(server.first_admin, "orders")
        file.add_a_day()
        await file.replace(server.first_admin, source_id)
        await require_profile(server.first_admin, source_id)
        return child_peak_mib(server, "ingest", "lastgood.ingest.tasks")


async def syncs(folder: Path, postgres: Postgres, rows: int, *, full: bool) -> Pairs:
    async with running("embedded", folder / f"syncs_{rows}_{full}") as server:
        api, orders, pairs = server.first_admin, Orders(postgres, rows), []
        plain, checked = [await orders.connect(api, name) for name in ("plain", "checked")]
        for each in (plain, checked):
            await each.sync()
        source_ids = {each["name"]: each["id"] for each in await api.items("/sources")}
        await switch_checks_off(api, source_ids["plain"])
        for _ in range(PAIRS):
            orders.change(recent)
            pairs.append((await plain.sync(full=full), await checked.sync(full=full)))
            await require_profile(api, source_ids["checked"])
        return pairs


def medians(pairs: Pairs) -> list[float]:
    return [median(each) for each in zip(*pairs, strict=True)]


def print_added(label: str, pairs: Pairs) -> None:
    added = spread([checked / plain - 1 for plain, checked in pairs])
    print_row(label, *(f"{each:.2f}" for each in medians(pairs)), added, 0.25)


def print_increments(small: Pairs, large: Pairs) -> None:
    print_header(f"An increment of {CHANGED:,} rows", "Checks off, ms", "Checks on, ms", "Ratio (range)")
    for label, pairs in (("On 2M rows", small), ("On 20M rows", large)):
        ratio = spread([checked / plain for plain, checked in pairs])
        print_row(label, *(f"{each * 1000:.0f}" for each in medians(pairs)), ratio)
    print_row(
        "20M against 2M", *(f"{b / a:.2f}" for a, b in zip(medians(small), medians(large), strict=True)), ""
    )


async def run(folder: Path, postgres: Postgres) -> None:
    small = GrowingFile(folder / "small.csv", ROWS)
    print_header("2M rows", "Checks off, s", "Checks on, s", "Added, as a share (range)", "Target")
    print_added("Upload", await uploads(folder, small))
    print_added("Full sync", await syncs(folder, postgres, ROWS, full=True))

    print_header("Peak of a process that profiles", "MiB")
    print_row("2M rows", f"{await peak_mib(folder, small):.0f}")
    print_row("20M rows", f"{await peak_mib(folder, GrowingFile(folder / 'large.csv', 10 * ROWS)):.0f}")

    print_increments(*[await syncs(folder, postgres, rows, full=False) for rows in (ROWS, 10 * ROWS)])


def main() -> None:
    with folder_and_postgres(durable=False) as (folder, postgres):
        asyncio.run(run(folder, postgres))
