"""For operators' commands, which open an installation's databases whether or not its services run."""

import argparse
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
import sqlalchemy as sa

from lastgood.chassis.database import Database
from lastgood.chassis.settings import Settings
from lastgood.cli import modes

STORED = tuple(name for name in modes.SERVICES if name != "web")

_FAILURES = (sa.exc.SQLAlchemyError, asyncpg.PostgresError, OSError)


class UnreadableDatabase(Exception):
    """It is missing, damaged, out of reach or not migrated."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", type=Path, help="where data is kept (LASTGOOD_DATA_DIR)")
    parser.add_argument(
        "--service",
        action="append",
        type=lambda name: name.removesuffix("-svc"),
        choices=STORED,
        metavar="NAME",
        help=f"only this one; may be repeated: {', '.join(STORED)}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def chosen(settings: Settings, names: Sequence[str] | None) -> list[str]:
    services = list(dict.fromkeys(names or STORED))
    if not settings.database_url:
        if not any(modes.embedded_database_file(settings, name).exists() for name in STORED):
            raise SystemExit(f"There is no Lastgood in {settings.data_dir}. Try --data-dir.")
    elif len({modes.cluster_database_url(settings, name) for name in services}) < len(services):
        raise SystemExit("Put {service} in LASTGOOD_DATABASE_URL, or name its service with --service.")
    return services


@asynccontextmanager
async def opened(settings: Settings, service: str) -> AsyncIterator[Database]:
    db = Database(_url(settings, service))
    try:
        yield db
    except _FAILURES as error:
        cause = getattr(error, "orig", None) or error
        raise UnreadableDatabase(f"The database of {service} can't be read: {cause}") from None
    finally:
        await db.close()


def _url(settings: Settings, service: str) -> str:
    if settings.database_url:
        return modes.cluster_database_url(settings, service)
    # SQLite would make an empty one.
    if not (path := modes.embedded_database_file(settings, service)).exists():
        raise UnreadableDatabase(f"The database of {service} is missing: {path}")
    return modes.embedded_database_url(settings, service)
