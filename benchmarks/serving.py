"""How soon embedded mode answers, and what an upload costs beside `lastgood check --out` on the same file."""

import asyncio
import json
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.installation import running, settings_for
from benchmarks.measure import measure, print_header, print_row, spread
from benchmarks.reading import PAIRS, check_command, orders
from tests.support.server import Server

STARTS = 5


async def seconds_to_ready(server: Server) -> float:
    started = time.perf_counter()
    try:
        await server.start()
        return time.perf_counter() - started
    finally:
        await server.close()


async def starts(folder: Path) -> None:
    first, later = [], []
    for number in range(STARTS):
        settings = settings_for(folder / f"start-{number}")
        first.append(await seconds_to_ready(Server("embedded", folder, settings)))
        later.append(await seconds_to_ready(Server("embedded", folder, settings)))
    print_header("`lastgood up`, until ready", "Seconds (range)", "Target")
    print_row("An empty folder", spread(first), 5)
    print_row("A later start", spread(later), 5)


async def seconds_to_table(server: Server, name: str, path: Path) -> float:
    """From the first byte sent until a query has counted the table's rows."""
    good_rows = json.loads(path.with_suffix(".truth.json").read_text())["good_rows"]
    started = time.perf_counter()
    with path.open("rb") as file:
        await server.first_admin.source(name, file)
    if await server.first_admin.rows(f"select count(*) from {name}") != [[good_rows]]:
        raise RuntimeError("The uploaded table has the wrong number of rows.")
    return time.perf_counter() - started


async def uploads(folder: Path) -> None:
    path = orders(folder, 0.001)
    print_header("Upload of 2M rows, until readable", "Wall ratio (range)", "Target", "Upload", "`check`")
    for mode in ("embedded", "cluster"):
        async with running(mode, folder / mode) as server:
            await seconds_to_table(server, "warm_up", path)
            ours, checks = [], []
            for number in range(PAIRS):
                ours.append(await seconds_to_table(server, f"orders_{number}", path))
                checks.append(measure(check_command(path, folder)).wall_seconds)
        ratios = [upload / check for upload, check in zip(ours, checks, strict=True)]
        print_row(mode.capitalize(), spread(ratios), 1.5, f"{median(ours):.2f} s", f"{median(checks):.2f} s")


def main() -> None:
    with TemporaryDirectory() as folder:
        asyncio.run(starts(Path(folder)))
        asyncio.run(uploads(Path(folder)))
