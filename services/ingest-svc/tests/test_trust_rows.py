"""What `lastgood_trust` says, when a table is delivered, and with whose rights."""

from datetime import UTC, datetime

import pytest

from lastgood.api.connectors import TableError
from lastgood.api.receipts import Receipt, Trust
from lastgood.assets.schemas import Access, Contact, Reliance
from lastgood.ingest.delivering.senders import ConnectorSender, Offer, refusal_of
from lastgood.ingest.delivering.trust import row_of
from lastgood.ingest.destinations.schemas import Held, Layout
from lastgood.ingest.syncing.schemas import TableChoice
from lastgood.tables.versions import Version

NOW = datetime(2026, 10, 22, tzinfo=UTC)
CLEAN = Receipt(data_as_of=NOW, inputs=[], hidden_inputs=0, trust=Trust(state="current", causes=[]))
FOURTH = Version(
    columns=[],
    row_count=2,
    files=[],
    asset_id="src_1",
    version=4,
    job_id="job",
    created_by=None,
    created_at=NOW,
)
THIRD = Held(layout=Layout(table="t", error_table="e", names={}, columns={}), content="a", rows=2, version=3)
REFUSAL = TableError(code="rights_changed", message="")


@pytest.mark.parametrize(
    ("held", "offer", "receipt", "said"),
    [
        (THIRD, Offer("t", FOURTH, "a"), CLEAN, (4, "current", None)),
        (THIRD, Offer("t", FOURTH, "b"), CLEAN, (3, "stale", "not_delivered")),
        (THIRD.in_doubt(), Offer("t", FOURTH, "a"), CLEAN, (None, "stale", "not_delivered")),
        (THIRD.model_copy(update={"rows": 1}), Offer("t", FOURTH, "a"), CLEAN, (4, "short", "rows_refused")),
        (THIRD, Offer("t", FOURTH, "a"), None, (3, "suspected", "unreachable")),
        (THIRD, Offer("t"), None, (3, "suspected", "unreachable")),
        (THIRD.in_doubt(), Offer("t", choice=TableChoice(name="t")), None, (None, "stale", "not_published")),
        (THIRD, Offer("t", refusal=REFUSAL), None, (3, "stale", "rights_changed")),
        (THIRD, None, None, (3, "stale", "no_longer_delivered")),
    ],
)
def test_only_all_the_rows_of_the_current_version_are_current(held, offer, receipt, said):
    row = row_of("src_1", held, offer, receipt)

    assert (row.version, row.trust, row.causes) == said


@pytest.mark.parametrize(
    ("changes", "has_failed", "is_due"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"content": "unpublished"}, False, True),
        ({"content": None}, False, True),
        ({"content": None, "is_inherited": True}, False, False),
        ({"content": None, "restored_at": NOW}, True, False),
    ],
)
def test_a_connectors_table_is_kept_level_but_for_a_new_address_or_a_restore(changes, has_failed, is_due):
    offers, held = {"src_1": Offer("t", FOURTH, "a")}, {"src_1": THIRD.model_copy(update=changes)}

    assert ConnectorSender(None, None, None, offers, held).is_due(has_failed=has_failed) is is_due


@pytest.mark.parametrize(
    ("former_owner", "before", "now", "refusal"),
    [
        ("mia", ("north",), None, None),
        ("max", None, ["north"], None),
        ("max", ("north",), ["north"], None),
        ("max", ("north",), None, "wider_rights"),
        ("max", ("north",), ["south"], "wider_rights"),
    ],
)
def test_a_hand_over_sends_no_further_rows_unasked(former_owner, before, now, refusal):
    mia = Contact(id="mia", organization_id="org", name="Mia", email="mia@example.com", active=True)
    places = {"organization_id": "org", "workspace_id": "w", "owner_id": "ada", "owner_name": "Ada"}
    table = {"id": "src_1", "kind": "source", "name": "t", "created_at": NOW, **places}
    access = Access(asset=table, level="view", manages=False, row_filters=now)

    found = refusal_of(mia, access, Reliance(user_id=former_owner, asset_id="src_1", row_filters=before))

    assert (found and found.code) == refusal
