"""Guarded chains: a source, perhaps a table that is made from it, and a KPI. One person changes each, a step at a time.

Every table comes down to one number. A source's is the sum of its amounts, and each link below multiplies that by a factor
in its code. So the checker can work out all that may be shown from what was sent.
"""

import random
from pathlib import Path

from chaos.client import Client
from chaos.recorder import Recorder
from chaos.workload.chains.journal import Bookkeeper, Journal
from chaos.workload.chains.keeper import FATES, Fate, Keeper
from chaos.workload.chains.links import Desk, Kpi, StepTable, Target, Upload, View
from chaos.workload.chains.synced import Synced


def keepers(
    recorder: Recorder,
    owner: Client,
    admin: Client,
    guest: Client,
    seed: int,
    folder: Path,
    warehouse_url: str,
) -> list[Keeper]:
    """Between them they have a change of every kind of table held, released and discarded."""

    def desk(name: str) -> Desk:
        return Desk(name, recorder, owner, admin, guest, random.Random(f"{seed} {name}"))

    # One ends on a hold, whose card must stay, and one on a release, which only a delivery job takes to the destination.
    return [
        Keeper(at := desk("takings"), {Upload(at): FATES, View(at): FATES, Kpi(at): ()}, last=Fate.WAIT),
        Keeper(
            at := desk("stock"), {Synced(at, folder, warehouse_url): FATES, Kpi(at): FATES}, last=Fate.RELEASE
        ),
        Keeper(at := desk("costs"), {Upload(at): [Fate.PASS], Target(at): FATES, Kpi(at): ()}),
        Keeper(at := desk("wages"), {Upload(at): [Fate.PASS], StepTable(at): FATES, Kpi(at): ()}),
        Bookkeeper(at := desk("journal"), Journal(at), Kpi(at)),
    ]
