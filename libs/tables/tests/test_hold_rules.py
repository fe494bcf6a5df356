"""When a table's own guard holds a candidate."""

import pytest

from lastgood.api.guards import Guard
from lastgood.tables.publishing.checks import CHECKS
from lastgood.tables.publishing.checks.case import Case
from lastgood.tables.publishing.owner import Facts
from lastgood.tables.versions import Manifest


@pytest.mark.parametrize(
    ("guard", "before", "loaded", "aside", "codes"),
    [
        ({}, 1, 0, 0, ["would_empty"]),
        ({}, 0, 0, 0, []),
        ({}, 1000, 499, 0, ["row_drop"]),
        ({}, 1000, 500, 0, []),
        ({}, 999, 1, 0, []),
        ({}, 1000, 1000, 9000, []),
        ({"maxRowDropPercent": 0.7}, 1000, 993, 0, []),
        ({"maxRowDropPercent": 0.7}, 1000, 992, 0, ["row_drop"]),
        ({"maxRowDropPercent": 0, "minRows": 0}, 3, 2, 0, ["row_drop"]),
        ({"maxRowDropPercent": None}, 5000, 0, 0, []),
        ({"maxRowDropPercent": 100}, 5000, 0, 0, []),
        ({"maxKeptAsidePercent": 10}, 0, 9, 1, []),
        ({"maxKeptAsidePercent": 10}, 0, 8, 1, ["kept_aside"]),
        ({"maxKeptAsidePercent": 0}, 0, 0, 0, []),
        ({"maxKeptAsidePercent": 0}, 2000, 5, 1, ["row_drop", "kept_aside"]),
    ],
)
async def test_a_candidate_is_held_only_past_a_limit(guard, before, loaded, aside, codes):
    facts = Facts("upload", rows_kept_aside=aside, rows_read=loaded + aside)
    case = Case(
        "src_1", Guard(**guard), table(before), table(loaded), facts, broken_columns=None, shifts=None
    )

    assert [each.code for check in CHECKS for each in await check(case)] == codes


def table(rows):
    return Manifest(columns=[], row_count=rows, files=[])
