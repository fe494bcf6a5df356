"""An installation in either mode that can be packed into one archive, and unpacked by a later release."""

import secrets
import sys
import tarfile
from contextlib import asynccontextmanager, chdir
from pathlib import Path

from lastgood.chassis.processes.children import end_idle_children
from lastgood.chassis.settings import Settings
from lastgood.cli.databases import STORED
from lastgood.cli.modes import stored_secret
from tests.support.api import FIRST_EMAIL, FIRST_TOKEN, PASSWORD
from tests.support.platform import Platform
from tools.cluster import cluster_settings

ROOT = Path(__file__).parents[2]


class Installation:
    """Its folder holds `data`, the connector's `shop`, a `backup` and, for a cluster, the dumped `databases`.

    It sends no email, asks no model, and reaches only loopback. It reaches its `warehouse` only while it is recorded,
    since that port will be someone else's.
    """

    def __init__(self, folder, postgres=None, kafka=None, warehouse=None):
        self.warehouse = warehouse
        self.folder, self.data, self.backup = folder, folder / "data", folder / "backup"
        self.name = "postgresql" if postgres else "data"
        """Of its files in a release's record."""
        self._postgres, self._kafka = postgres, kafka
        self._prefix = f"release_{secrets.token_hex(4)}"
        self._cluster = cluster_settings(postgres, kafka, self._prefix) if postgres else {}
        for each in (self.data, folder / "shop"):
            each.mkdir(parents=True, exist_ok=True)

    @property
    def variables(self):
        """Its settings, as a command finds them in its environment."""
        key = {"LASTGOOD_SECRET_KEY": stored_secret(self.data)} if self._cluster else {}
        return {
            "LASTGOOD_DATA_DIR": str(self.data),
            "LASTGOOD_ADMIN_EMAIL": FIRST_EMAIL,
            "LASTGOOD_ADMIN_PASSWORD": PASSWORD,
            "LASTGOOD_ADMIN_TOKEN": FIRST_TOKEN,
            "LASTGOOD_CONNECTOR_ROOTS": str(self.folder / "shop"),
            "LASTGOOD_CONNECTOR_ALLOW_NETWORKS": "127.0.0.1/32" if self.warehouse else "192.0.2.0/24",
            "LASTGOOD_WEBHOOK_ALLOW_NETWORKS": "127.0.0.1/32",
            **key,
            **self._cluster,
        }

    @asynccontextmanager
    async def opened(self, ahead=None):
        """Migrates its databases and starts every service."""
        given = {name.removeprefix("LASTGOOD_").lower(): value for name, value in self.variables.items()}
        # A child stays in the working folder that it was started in.
        await end_idle_children()
        with chdir(self.folder):
            platform = Platform("cluster" if self._cluster else "embedded", Settings(**given), self._kafka)
            platform.clock.ahead = ahead or platform.clock.ahead
            try:
                await platform.start()
                yield platform
            finally:
                await platform.close()

    def pack(self, release):
        for database, dump in self._dumps():
            dump.parent.mkdir(exist_ok=True)
            dump.write_text(self._postgres.dump(database), "utf-8")
        require_no_local_path(self.folder)
        # In one archive the backup costs almost nothing, as it repeats the rest.
        with tarfile.open(release / f"{self.name}.tar.xz", "w:xz") as archive:
            for part in sorted(self.folder.iterdir()):
                archive.add(part, part.name, filter=_anonymous)

    def unpack(self, release, *, databases=True):
        """Without `databases`, a cluster's stay empty."""
        with tarfile.open(release / f"{self.name}.tar.xz") as archive:
            archive.extractall(self.folder, filter="data")
        for database, dump in self._dumps() if databases else ():
            self._postgres.load(database, dump)

    def _dumps(self):
        folder = self.folder / "databases"
        return [(f"{self._prefix}_{name}", folder / f"{name}.sql") for name in STORED if self._cluster]


def require_no_local_path(folder):
    """PostgreSQL dumps bytes, such as an event's, as hex."""
    paths = [str(each).encode() for each in (folder.parent, ROOT, sys.prefix, sys.base_prefix)]
    local = [*paths, *(each.hex().encode() for each in paths)]
    for path in folder.rglob("*"):
        if path.is_file() and any(each in path.read_bytes() for each in local):
            raise SystemExit(
                f"{path.relative_to(folder)} holds a path of this machine. Nothing was recorded."
            )


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
