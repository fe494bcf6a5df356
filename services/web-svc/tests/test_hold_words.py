"""The headline of a review, and a KPI's change."""

import pytest

from lastgood.api.gate import KpiChange, Review
from lastgood.web.display import holds


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("1200400.50", "120040050", "from 1,200,400.50 to 120,040,050"),
        (12_345_678_967.0, -25_000, "from 12,345,678,967 to -25,000"),
        ("1200400.50", "1200400.51", "from 1,200,400.50 to 1,200,400.51"),
        (0.1 + 0.2, None, "from 0.3 to no value"),
        ("North", True, "from North to true"),
    ],
)
def test_a_headline_has_every_whole_digit(before, after, said):
    kpi = KpiChange.model_construct(
        name="Revenue", before=before, after=after, moved=True, error=None, max_change_percent=0
    )

    assert holds.headline(Review.model_construct(decision=None, kpis=[kpi])) == f"Revenue would go {said}"


@pytest.mark.parametrize(
    ("percent", "before", "after", "said"),
    [
        (9900.0, "1.50", "150", "+9,900%"),
        (50.0, 10, 5, "-50%"),
        (0.0001, 1_000_000, 1_000_001, "+<0.01%"),
        (0.0, "5.00", 5, "No change"),
        (None, 0, 5, "Leaves zero"),
        (None, "North", "South", "Changes"),
    ],
)
def test_a_change_has_its_direction_and_is_never_rounded_to_nothing(percent, before, after, said):
    assert holds.change(percent, before, after) == said


@pytest.mark.parametrize(
    ("message", "claim", "detail"),
    [
        (
            "amount is 100 times the usual: a median of 4.5. It may be in cents.",
            "amount is 100 times the usual",
            "A median of 4.5. It may be in cents.",
        ),
        (
            "3 rows fail the check “Net: a. b”. north goes from 1 to 2.",
            "3 rows fail the check “Net: a. b”",
            "north goes from 1 to 2.",
        ),
        ("It is an old file.", "It is an old file", ""),
    ],
)
def test_a_reason_leads_with_its_claim(message, claim, detail):
    assert holds.in_two(message) == (claim, detail)


def test_kpis_that_hold_the_change_come_first_and_then_the_largest_moves():
    def kpi(name, percent, most=None, moved=False):
        return KpiChange.model_construct(
            name=name,
            before=1,
            after=2,
            change_percent=percent,
            max_change_percent=most,
            moved=moved,
            error=None,
        )

    kpis = [kpi("steady", 1), kpi("within", 40, 50), kpi("halved", -50), kpi("held", 11, 10, moved=True)]

    assert [(each.name, holds.tone(each)) for each in holds.by_concern(kpis)] == [
        ("held", "bad"),
        ("halved", "warn"),
        ("within", "good"),
        ("steady", ""),
    ]
