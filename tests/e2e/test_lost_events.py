"""Kafka loses what it had taken. With no restart, each failure is told once and each view catches up."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from lastgood.chassis.settings import Settings
from lastgood.cli.databases import STORED
from lastgood.cli.node import unstarted
from lastgood.events import confirming
from lastgood.events.kafka import PARTITIONS
from lastgood.events.storage import sent_events
from tests.support.notices import FAILED, Revenue, titles
from tests.support.platform import Platform
from tests.support.stored import is_empty
from tests.support.waiting import eventually
from tools.kafka import Kafka


def test_each_sender_knows_all_its_subscribers(tmp_path):
    subscribers = defaultdict(set)
    for name in STORED:
        for kind in unstarted(name, Settings(data_dir=tmp_path)).handlers:
            for sender in kind.producers:
                subscribers[sender].add(name)

    assert {sender: set(names) for sender, names in confirming.SUBSCRIBERS.items()} == subscribers


@asynccontextmanager
async def admin_of(kafka):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.servers)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def cut_back(kafka, topic):
    async with admin_of(kafka) as admin:
        # -1 is the end.
        await admin.delete_records({TopicPartition(topic, n): RecordsToDelete(-1) for n in range(PARTITIONS)})


async def delete_topics(kafka, topic):
    async with admin_of(kafka) as admin:
        prefix = topic.removesuffix("ingest")
        await admin.delete_topics([each for each in await admin.list_topics() if each.startswith(prefix)])


async def wipe(kafka, topic):
    await asyncio.to_thread(kafka.wipe)


async def fail_unheard(platform, org, lose):
    """View has yet to read of a load that breaks one view and changes another, and Kafka loses that."""
    revenue = await Revenue.of(platform, org)
    await org.view("counted", "select count(*) from orders")
    await platform.settle()
    async with platform.down("view"):
        await revenue.load("no number\n3,1")
        await lose(platform.kafka, f"{platform.settings.kafka_topic_prefix}.ingest")
    await platform.settle()
    assert await titles(org) == [FAILED]
    assert await org.rows("select * from counted") == [[3]]
    return revenue


@pytest.mark.only_in("cluster")
async def test_a_log_that_is_cut_back_before_it_was_read(platform, org, mailbox):
    await fail_unheard(platform, org, cut_back)

    assert mailbox.subjects(org) == [FAILED]


@pytest.fixture
async def on_its_own_broker(mode, installation, tmp_path):
    kafka = Kafka(tmp_path / "kafka")
    given = installation() | {"LASTGOOD_KAFKA_SERVERS": kafka.servers}
    settings = Settings(**{name.removeprefix("LASTGOOD_").lower(): value for name, value in given.items()})
    platform = Platform(mode, settings, kafka)
    try:
        await asyncio.to_thread(kafka.start)
        await platform.start()
        yield platform
    finally:
        await platform.close()
        kafka.process.kill()


@pytest.mark.only_in("cluster")
@pytest.mark.exhaustive
@pytest.mark.parametrize("lose", [delete_topics, wipe])
async def test_the_services_converge_and_kafka_carries_events_again(
    on_its_own_broker, mailbox, lose, monkeypatch
):
    platform = on_its_own_broker
    org = await platform.first_admin.organization()
    revenue = await fail_unheard(platform, org, lose)
    await eventually(lambda: is_empty(platform, sent_events), 60)
    assert mailbox.subjects(org) == [FAILED]

    # Now under consumers that are all running, and whose offsets are past the new ends.
    await lose(platform.kafka, f"{platform.settings.kafka_topic_prefix}.ingest")
    await revenue.mend()
    assert await titles(org) == []

    async def never(*_):
        pass

    await revenue.load("33")
    await eventually(lambda: is_empty(platform, sent_events), 60)
    monkeypatch.setattr(confirming.Confirming, "_catch_up", never)
    await revenue.fail()
    assert mailbox.subjects(org) == [FAILED, FAILED]
    assert (await org.get("/status"))["ready"]
