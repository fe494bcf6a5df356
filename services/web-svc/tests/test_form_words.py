"""What a form says when it is refused, and how names are offered for SQL."""

import duckdb
import pytest
from pydantic import Field, ValidationError

from lastgood.chassis.http.problems import invalid
from lastgood.chassis.schemas import Body, Name
from lastgood.web.display.refusals import for_a_form
from lastgood.web.display.sql_names import KEYWORDS, sql_name


class Table(Body):
    look_back: int | float = 0


class Form(Body):
    name: Name = "x"
    password: str = Field("long enough", min_length=8)
    min_rows: int = Field(0, ge=0)
    events: list[str] = Field(["one"], min_length=1)
    tables: list[Table] = []


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"password": "short"}, "Password needs 8 or more characters."),
        ({"minRows": "many"}, "Smallest table must be a whole number."),
        ({"minRows": -1, "events": []}, "Smallest table must be at least 0. Choose at least one event."),
        ({"name": " "}, "Name: a name can't be blank."),
        ({"name": "x" * 201}, "Name can have at most 200 characters."),
        ({"tables": [{"lookBack": "x"}]}, "Look back must be a whole number. Look back must be a number."),
    ],
)
def test_a_refused_form_names_its_field_in_plain_words(sent, words):
    with pytest.raises(ValidationError) as refused:
        Form.model_validate(sent)

    assert for_a_form(for_a_form(invalid(refused.value.errors()))).message == words


def test_a_name_is_quoted_if_duckdb_would_take_it_for_a_keyword():
    reserved = duckdb.sql("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")

    assert {word for [word] in reserved.fetchall()} <= KEYWORDS
    assert [sql_name(each) for each in ("Order", "orders", 'a "b"')] == ['"Order"', "orders", '"a ""b"""']
