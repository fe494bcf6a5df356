"""`lastgood check --out`, finding the types itself, beside DuckDB told the types. Both write zstd 3 Parquet.

Run some parts alone with `python -m benchmarks.reading [speed] [quotes] [scale] [limits]`.
"""

import compileall
import gzip
import json
import shutil
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.measure import (
    Command,
    Comparison,
    Run,
    compare,
    measure,
    median_seconds,
    peak_mib,
    print_header,
    print_row,
    spread,
)
from tools.make_orders import write_orders

ROWS = 2_000_000
PAIRS = 5
GB = 1024**3
COMPARED = ("Wall ratio (range)", "Target", "Lastgood", "DuckDB")

DUCKDB = """
import sys, duckdb
source, out = sys.argv[1:]
columns = dict(order_id="BIGINT", order_date="DATE", shipped_at="TIMESTAMP", customer="VARCHAR", zip="VARCHAR",
               product="VARCHAR", quantity="BIGINT", amount="DECIMAL(18,2)", is_gift="BOOLEAN", note="VARCHAR")
duckdb.execute(f'''
    COPY (FROM read_csv('{source}', header = true, auto_detect = false, delim = ',', quote = '"', escape = '"',
                        columns = {columns}, store_rejects = true))
    TO '{out}/duckdb.parquet' (COMPRESSION zstd, COMPRESSION_LEVEL 3);
    COPY reject_errors TO '{out}/duckdb-rejects.csv'
''')
"""


def check_command(path: Path, folder: Path) -> Command:
    return [sys.executable, "-m", "lastgood.cli", "check", path, "--out", folder / "out", "--json"]


def orders(folder: Path, bad_rate: float) -> Path:
    path = folder / f"orders-{bad_rate}.csv"
    if not path.exists():
        truth = write_orders(path, ROWS, bad_rate, seed=1)
        path.with_suffix(".truth.json").write_text(json.dumps(truth))
    return path


def beside_duckdb(
    label: str, path: Path, truth_of: Path, pairs: int, target: float, copies: int = 1
) -> Comparison:
    folder = path.parent
    result = compare(check_command(path, folder), [sys.executable, "-c", DUCKDB, path, folder], pairs)
    truth = json.loads(truth_of.with_suffix(".truth.json").read_text())
    stored = (
        pl.scan_parquet(folder / "out" / "data").select(pl.len(), pl.sum("amount") * 100).collect().row(0)
    )
    if stored != (copies * truth["good_rows"], copies * truth["amount_cents"]):
        raise RuntimeError(f"{label}: the stored rows and cents are wrong: {stored}")
    print_row(
        label, spread(result.ratios), target, time_and_memory(result.ours), time_and_memory(result.peer)
    )
    return result


def time_and_memory(runs: list[Run]) -> str:
    return f"{median_seconds(runs):.2f} s, {peak_mib(runs):.0f} MiB"


def speed(folder: Path) -> None:
    print_header("2M rows", *COMPARED)
    for bad_rate, target in ((0, 1.0), (0.001, 1.0), (0.05, 0.85)):
        path = orders(folder, bad_rate)
        beside_duckdb(f"{bad_rate:.1%} bad rows", path, path, PAIRS, target)


def quotes(folder: Path) -> None:
    print_header("2M rows", *COMPARED)
    clean = orders(folder, 0)
    for label, products, change in (
        ("10% with a stray quote", [b"Desk lamp"], b'%b 12" high'),
        ("10% with quoted words", [b"Desk lamp"], b'"Titan" %b'),
        (
            "50% on two lines",
            [b"Desk lamp", b"Backpack", b"Keyboard", b"Office chair", b"Water bottle"],
            b'"%b\nboxed"',
        ),
    ):
        text = clean.read_bytes()
        for product in products:
            text = text.replace(product, change % product)
        (folder / "quotes.csv").write_bytes(text)
        beside_duckdb(label, folder / "quotes.csv", clean, 3, 2.5)


def scale(folder: Path) -> None:
    small, large = orders(folder, 0.001), folder / "large.csv"
    with small.open("rb") as source, large.open("wb") as copy:
        copy.write(header := source.readline())
        for _ in range(10):
            source.seek(len(header))
            shutil.copyfileobj(source, copy)
    few = [measure(check_command(small, folder)) for _ in range(3)]
    print_header("20M rows", *COMPARED)
    many = beside_duckdb("0.1% bad rows", large, small, 1, 1.0, copies=10).ours
    per_row = median_seconds(many) / 10 / median_seconds(few)
    print_row("Time per row, against 2M rows", f"{per_row:.2f}", 1.15, f"{time_and_memory(few)} at 2M", "")
    large.unlink()


def endless_line(path: Path) -> None:
    with path.open("wb") as file:
        file.writelines([b"x" * 1024**2] * 1024)


def many_columns(path: Path) -> None:
    path.write_text((",".join(f"c{n}" for n in range(100_000)) + "\n") * 50)


def endless_gzip(path: Path) -> None:
    path.write_bytes(gzip.compress(b"1,2\n" * 4 * 1024**2) * 1024)


def endless_workbook(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
        with archive.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet:
            sheet.writelines([b"<row><c><v>1</v></c></row>" * 50_000] * 1024)


def limits(folder: Path) -> None:
    print_header("Under a 1 GB cap", "Refused in", "Message")
    for write in (endless_line, many_columns, endless_gzip, endless_workbook):
        write(path := folder / "past-a-limit")
        run = measure(check_command(path, folder), memory_cap_bytes=GB, check=False)
        if run.exit_code != 1 or not run.output:
            raise RuntimeError(f"{write.__name__} was not refused: exit code {run.exit_code}")
        message = json.loads(run.output)["error"]["message"]
        print_row(write.__name__.replace("_", " ").capitalize(), time_and_memory([run]), message)
        path.unlink()


PARTS: dict[str, Callable[[Path], None]] = {part.__name__: part for part in (speed, quotes, scale, limits)}


def run_parts(names: list[str]) -> None:
    # An installed package has its bytecode, as DuckDB's does. A checkout may not.
    compileall.compile_dir(Path(__file__).parents[1] / "libs", quiet=1)
    with TemporaryDirectory() as folder:
        for name in names:
            PARTS[name](Path(folder))


def main() -> None:
    run_parts(list(PARTS))


if __name__ == "__main__":
    run_parts(sys.argv[1:] or list(PARTS))
