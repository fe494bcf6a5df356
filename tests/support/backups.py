"""`lastgood backup` and `lastgood restore`, run in the test's own loop with the given settings."""

import argparse
from contextlib import asynccontextmanager
from datetime import timedelta

from lastgood.catalog.accounts.sign_in import reset_password
from lastgood.chassis.settings import Settings
from lastgood.cli import databases
from lastgood.cli.backups import dumps
from lastgood.cli.commands import backup, restore
from tests.support.api import Api
from tests.support.platform import Platform


def settings_of(variables, **changes):
    given = {name.removeprefix("LASTGOOD_").lower(): value for name, value in variables.items()}
    return Settings(**given | changes)


async def back_up(settings, place):
    return await backup.back_up(settings, str(place))


async def restore_into(settings, place, *flags, access=("--keep-access",)):
    """Unless a test is about access, its people keep their tokens."""
    parser = argparse.ArgumentParser()
    restore.add_arguments(parser)
    return await restore.restore(settings, parser.parse_args([str(place), *flags, *access]))


@asynccontextmanager
async def started(settings, kafka=None, ahead=timedelta()):
    platform = Platform("cluster" if settings.database_url else "embedded", settings, kafka)
    platform.clock.ahead = ahead
    try:
        await platform.start()
        yield platform
    finally:
        await platform.close()


def on(platform, person):
    """With the token that they had."""
    return Api(platform.http, person.token, person.id, person.email)


async def after_reset(platform, person):
    password = await reset_password(platform.nodes["catalog"].context.db, person.email)
    made = await platform.http.post("/api/v1/tokens", json={"email": person.email, "password": password})
    return Api(platform.http, made.json()["token"], person.id, person.email)


async def all_rows(settings):
    """By service and table."""
    found = {}
    async with databases.all_opened(settings) as opened:
        for service, database in opened.items():
            async with database.connect() as db:
                for table in dumps.data_tables(await dumps.tables_of(db.connection)):
                    found[service, table.name] = sorted(map(repr, await db.all(table.select())))
    return found
