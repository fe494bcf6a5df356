"""`lastgood reset-password EMAIL`: for an operator who can reach catalog's database but can't sign in."""

import argparse
import asyncio
from pathlib import Path

from lastgood.catalog.sign_in import reset_password
from lastgood.chassis.database import Database
from lastgood.cli import hosting, modes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("email", metavar="EMAIL")
    parser.add_argument("--data-dir", type=Path, help="where data is kept (LASTGOOD_DATA_DIR)")


def run(args: argparse.Namespace) -> int:
    settings = hosting.settings_from(args)
    if settings.database_url:
        url = modes.cluster_database_url(settings, "catalog")
    elif modes.embedded_database_file(settings, "catalog").exists():
        url = modes.embedded_database_url(settings, "catalog")
    else:
        raise SystemExit(f"There is no Lastgood in {settings.data_dir}. Try --data-dir.")
    password = asyncio.run(_reset(Database(url), args.email))
    if password is None:
        raise SystemExit(f"Nobody signs in as {args.email}.")
    print(f"The new password of {args.email} is {password}")
    return 0


async def _reset(db: Database, email: str) -> str | None:
    try:
        return await reset_password(db, email)
    finally:
        await db.close()
