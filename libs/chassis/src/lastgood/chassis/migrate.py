"""Brings a service's database up to date.

A package that owns tables keeps their migrations in its own `migrations/versions`, with its own version
table. So a change to the jobs table is written once, and reaches every service that has jobs.
"""

from collections.abc import Iterable
from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from lastgood.chassis.database import Database


def alembic_config(package: str, connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection, "package": package})
    config.set_main_option("script_location", "lastgood.chassis:migrations")
    config.set_main_option("path_separator", "newline")
    versions = str(files(package) / "migrations" / "versions")
    config.set_main_option("version_locations", versions.replace("%", "%%"))
    return config


async def migrate(db: Database, packages: Iterable[str]) -> None:
    def upgrade(connection: sa.Connection) -> None:
        for package in packages:
            command.upgrade(alembic_config(package, connection), "head")

    async with db.transaction() as tx:
        await tx.lock("migrate")
        await tx.connection.run_sync(upgrade)
