"""Records this version under tests/compatibility/releases/, unless it has a record already.

Usage: python -m tools.compatibility
"""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from lastgood.events import asyncapi
from tests.support.systems import PostgresDatabase
from tools.cluster import LASTGOOD
from tools.compatibility import commands, events, sample
from tools.compatibility.installation import ROOT, Installation, require_no_local_path
from tools.kafka import Kafka
from tools.postgres import Postgres

RELEASES = ROOT / "tests" / "compatibility" / "releases"


def record(release):
    """The folder appears only when the record is whole."""
    if release.exists():
        raise SystemExit(
            f"{release.name} is recorded already, and a release's record never changes. "
            "Raise `version` in pyproject.toml."
        )
    with TemporaryDirectory() as temporary, ExitStack() as cleanup:
        folder = Path(temporary).resolve()
        (draft := folder / "record").mkdir()
        postgres, kafka = servers(folder, cleanup)
        embedded = Installation(folder / "embedded", warehouse=PostgresDatabase(postgres))
        cluster = Installation(folder / "cluster", postgres, kafka, warehouse=PostgresDatabase(postgres))
        _write(draft, record_stored(embedded, draft))
        record_stored(cluster, draft)
        require_no_local_path(draft)
        shutil.copytree(draft, release)


def record_stored(installation, draft):
    """Fills the installation, and records it with its backup and its answers. Returns the interfaces' documents."""
    stored, interfaces = asyncio.run(_fill(installation))
    subprocess.run(
        [*LASTGOOD, "backup", installation.backup],
        env=os.environ | installation.variables,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    installation.pack(draft)
    _write(draft, {installation.name: stored})
    return interfaces


def servers(folder, cleanup):
    postgres, kafka = Postgres(folder / "postgres", secrets.token_hex()), Kafka(folder / "kafka")
    for server in (postgres, kafka):
        cleanup.callback(server.stop)
        server.start()
    return postgres, kafka


async def _fill(installation):
    async with installation.opened() as platform:
        shown_once, posts = await sample.fill(platform, installation.warehouse.url)
        answers = await sample.answers(platform)
        ids = set(re.findall(r"[a-z]+_[0-9a-f]{26}", str(answers)))
        stored = {"writtenAt": platform.clock().isoformat(), **shown_once, "answers": answers}
        return stored, {
            "openapi": (await platform.http.get("/openapi.json")).json(),
            "asyncapi": asyncapi.document(),
            "commands": commands.described(),
            "events": events.samples([each for id in ids for each in platform.events(id)]),
            "webhooks": [json.loads(post.body) for post in posts],
        }


def _write(draft, documents):
    for name, document in documents.items():
        text = json.dumps(document, indent=1, ensure_ascii=False)
        (draft / f"{name}.json").write_text(text + "\n", "utf-8")


def main():
    for name in [name for name in os.environ if name.startswith(("LASTGOOD_", "ANTHROPIC_"))]:
        del os.environ[name]
    release = RELEASES / tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    record(release)
    print(f"Recorded in {release.relative_to(ROOT)}. Commit it with the release.")


if __name__ == "__main__":
    main()
