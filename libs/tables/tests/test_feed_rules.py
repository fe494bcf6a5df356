"""What counts as new, the time that data is from, and when an overdue table is reported."""

from datetime import UTC, datetime, timedelta

import pytest

from lastgood.api.guards import Guard
from lastgood.assets.schemas import AssetKind
from lastgood.tables.files.store import StoredFile
from lastgood.tables.provenance import Accepted, Origin, Provenance, built_from, merged
from lastgood.tables.publishing.feeds import Feed
from lastgood.tables.publishing.news import dated, is_news
from lastgood.tables.publishing.overdue import Cause, is_explained_above, put_off, stopped_with, tells_of
from lastgood.tables.publishing.owner import Facts
from lastgood.tables.upstream import FeedState
from lastgood.tables.versions import Manifest, Version

OLD, NEW = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
LOAD, REWORK = Facts(origin="upload"), Facts(origin="mend", is_reworked=True)


def read(table_id, made=None, at=None, version=1):
    made = made or Provenance()
    return Origin(id=table_id, kind=AssetKind.of(table_id), version=version), made, at or made.data_as_of


def of(*inputs):
    return built_from(inputs, [])


def rows(content, **more):
    return Manifest(columns=[], row_count=1, files=[StoredFile(key="a", size_bytes=1, crc32=content)], **more)


def current(table_id, manifest):
    return Version(
        **dict(manifest), asset_id=table_id, version=1, job_id="job", created_by=None, created_at=OLD
    )


RATES, ORDERS = read("src_rates", at=OLD), read("src_orders", at=NEW)
TIDY_RATES = read("view_rates", of(RATES))


@pytest.mark.parametrize(
    ("made", "facts", "news", "as_of"),
    [
        (rows(2), LOAD, True, None),
        (rows(1), LOAD, False, OLD),
        (rows(2), REWORK, False, OLD),
        (
            rows(2, details={"restoredFrom": 1}, provenance=Provenance(data_as_of=OLD - HOUR)),
            LOAD,
            False,
            OLD - HOUR,
        ),
        (
            rows(2, provenance=Provenance(data_as_of=NEW, accepted=Accepted(is_rollback=True))),
            LOAD,
            False,
            NEW,
        ),
        (rows(1, provenance=of(ORDERS)), LOAD, False, OLD),
    ],
    ids=[
        "other rows",
        "the same rows",
        "a mend",
        "a rollback",
        "after a rollback above",
        "newer input, same rows",
    ],
)
def test_only_other_rows_that_were_newly_read_are_news(made, facts, news, as_of):
    base = current("tgt_clean", rows(1))

    assert (is_news(base, made, facts), dated(base, made, facts).data_as_of) == (news, as_of)


@pytest.mark.parametrize(("at", "version", "news"), [(NEW, 2, True), (OLD, 2, False), (OLD, 1, True)])
def test_a_view_has_nothing_new_from_an_input_that_has_nothing_new(at, version, news):
    base = current("view_rates", rows(1, provenance=of(RATES)))

    assert is_news(base, rows(2, provenance=of(read("src_rates", at=at, version=version))), LOAD) is news


@pytest.mark.parametrize(
    ("inputs", "static", "as_of"),
    [
        ([RATES, ORDERS], [], OLD),
        ([RATES, ORDERS], ["src_rates"], NEW),
        ([TIDY_RATES, ORDERS], ["src_rates"], NEW),
        ([TIDY_RATES, ORDERS], ["view_rates"], NEW),
        ([TIDY_RATES, RATES, ORDERS], ["view_rates"], OLD),
        ([RATES, ORDERS], ["src_rates", "src_orders"], OLD),
        ([read("view_rates", of(RATES).model_copy(update={"ages": []})), ORDERS], ["src_rates"], NEW),
    ],
    ids=["none", "direct", "further up", "a view", "also read around it", "all", "a view from 0.1.0"],
)
def test_a_static_table_does_not_date_what_reads_it(inputs, static, as_of):
    assert of(*inputs).as_of(static) == as_of


def test_a_result_from_before_there_were_ages_still_dates_what_it_is_merged_into():
    assert merged([Provenance(data_as_of=OLD), of(ORDERS)]).as_of([]) == OLD


def feed(table_id="src_orders", **more):
    daily = [int((OLD - 24 * HOUR * each).timestamp()) for each in range(10, -1, -1)]
    return Feed(
        asset_id=table_id, organization_id="ours", changes=daily, changed_at=OLD, checked_at=OLD, **more
    )


@pytest.mark.parametrize(
    ("table_id", "guard", "hours"),
    [
        ("src_orders", Guard(), 36),
        ("tgt_clean", Guard(), 36),
        ("view_paid", Guard(), None),
        ("view_paid", Guard(expect_every_seconds=7200), 3),
        ("src_orders", Guard(expect_every_seconds=7200), 3),
        ("src_orders", Guard(static=True), None),
        ("src_orders", Guard(static=True, expect_every_seconds=7200), None),
    ],
)
def test_a_stated_rhythm_overrules_a_learned_one_and_static_overrules_both(table_id, guard, hours):
    assert feed(table_id).under(guard).due_at == (hours and OLD + hours * HOUR)


DUE = OLD + 36 * HOUR


@pytest.mark.parametrize(
    ("above", "explained"),
    [
        (FeedState(), False),
        (FeedState(is_explained=True), True),
        (FeedState(overdue=True), True),
        (FeedState(changed_at=OLD, due_at=DUE + HOUR), True),
        (FeedState(changed_at=OLD, due_at=DUE + 500 * HOUR), False),
        (FeedState(changed_at=DUE, due_at=DUE + 4 * HOUR), False),
    ],
    ids=["no rhythm", "failing", "overdue", "about to be", "a monthly one", "flowing"],
)
def test_a_stoppage_further_up_is_not_told_again(above, explained):
    assert is_explained_above(feed(due_at=DUE), [above], DUE) is explained


@pytest.mark.parametrize(
    ("other", "is_together"),
    [
        ({"due_at": DUE + HOUR, "checked_at": DUE}, True),
        ({"due_at": DUE + 500 * HOUR}, True),
        ({"due_at": DUE + 500 * HOUR, "checked_at": DUE}, False),
        ({"due_at": DUE + HOUR, "changed_at": DUE, "checked_at": DUE}, False),
        ({"due_at": DUE, "look_at": None}, False),
    ],
    ids=["as late", "slower and unread", "slower and read", "flowing", "told already"],
)
def test_only_tables_that_stopped_together_share_a_notice(other, is_together):
    assert stopped_with(feed(due_at=DUE), feed("src_other", look_at=DUE).but(**other), DUE) is is_together


def test_a_shared_notice_does_not_stand_for_a_later_stop():
    told = feed("src_other", due_at=DUE, is_reported=True, reported_with=["src_orders"])

    assert tells_of(told, feed())
    assert not tells_of(told, feed().but(changed_at=DUE + HOUR))
    assert not tells_of(told.but(is_reported=False), feed())


def test_once_the_other_trouble_ends_new_rows_get_time_to_come():
    explained = put_off(feed(due_at=DUE, look_at=DUE), Cause.EXPLAINED, OLD, DUE)
    ended = put_off(explained, Cause.ITS_OWN, OLD, explained.look_at)

    assert ended.look_at == DUE + 48 * HOUR
    assert put_off(ended, Cause.ITS_OWN, OLD, ended.look_at) is None


def test_what_fell_due_while_we_were_down_gets_time_to_catch_up():
    started = DUE + HOUR
    waiting = put_off(feed(due_at=DUE, look_at=DUE), Cause.ITS_OWN, started, started)

    assert waiting.look_at == started + timedelta(minutes=10)
    assert put_off(waiting, Cause.ITS_OWN, started, waiting.look_at) is None
