"""An event that was committed is sent, and no other."""

import json

import pytest

from lastgood.events.contracts import AssetChanged, AssetDeleted
from lastgood.events.outbox import BATCH, Outbox


class Broker:
    def __init__(self):
        self.events, self.loses_acknowledgement = [], False

    async def send(self, producer, messages):
        self.events += [json.loads(message.body) for message in messages]
        if self.loses_acknowledgement:
            raise TimeoutError

    @property
    def subjects(self):
        return [event["subject"] for event in self.events]


def deleted(asset_id):
    return AssetDeleted(organization_id="org_1", asset_id=asset_id)


async def commit(context, *events):
    async with context.db.transaction() as tx:
        for event in events:
            await Outbox(context).add(tx, event)


@pytest.mark.only_in("cluster")
async def test_an_event_that_commits_after_a_later_one_is_still_sent(context):
    outbox, broker = Outbox(context), Broker()

    async with context.db.transaction() as slow:
        await outbox.add(slow, deleted("ten"))
        await commit(context, deleted("eleven"))
        await outbox.relay(broker)
    await outbox.relay(broker)

    assert broker.subjects == ["eleven", "ten"]


async def test_an_event_stays_until_it_is_acknowledged_and_repeats_under_its_id(context):
    outbox, broker = Outbox(context), Broker()
    await commit(context, deleted("src_1"))

    broker.loses_acknowledgement = True
    with pytest.raises(TimeoutError):
        await outbox.relay(broker)
    broker.loses_acknowledgement = False
    await outbox.relay(broker)
    await outbox.relay(broker)

    first, again = broker.events
    assert first == again


async def test_an_event_too_large_for_kafka_undoes_its_transaction_and_jams_nothing(context):
    broker, subjects = Broker(), [f"src_{n}" for n in range(BATCH + 1)]
    huge = AssetChanged(organization_id="org_1", asset_id="huge", kind="source", name="x" * 1_000_000)

    with pytest.raises(ValueError, match="too large"):
        await commit(context, deleted("undone"), huge)
    await commit(context, *map(deleted, subjects))
    while await Outbox(context).relay(broker):
        pass

    assert broker.subjects == subjects
