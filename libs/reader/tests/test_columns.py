"""Text that goes into SQL stays text."""

import duckdb
import pytest

from lastgood.reader.columns import literal


@pytest.mark.parametrize("text", ["", "it's", "'); select 1; --", "a\\", "a\0b'\0"])
def test_a_literal_gives_back_its_text(text):
    assert duckdb.sql(f"SELECT {literal(text)}").fetchall() == [(text,)]
