"""The AsyncAPI document, and the page about it, say what the contracts say."""

import json
import re
from pathlib import Path

from jsonschema import Draft7Validator

from lastgood.events import asyncapi

DOCS = Path(__file__).parents[3] / "docs"


def test_the_kept_document_is_current():
    kept = json.loads((DOCS / "asyncapi.json").read_text("utf-8"))
    assert kept == asyncapi.document(), "Run: python -m lastgood.events.asyncapi > docs/asyncapi.json"


def test_the_page_lists_each_event_with_its_topics():
    rows = re.findall(
        r"^\| `(\w+\.\w+)` \| ([\w, ]+) \|", (DOCS / "reference/events.md").read_text("utf-8"), re.MULTILINE
    )
    assert dict(rows) == {kind.event_type: ", ".join(kind.producers) for kind in asyncapi.event_kinds()}


def test_every_reference_leads_somewhere():
    document = asyncapi.document()
    references = set(re.findall(r'"\$ref": "#/([^"]+)"', json.dumps(document)))
    assert "channels/schema/messages/SchemaBreaking" in references
    for reference in references:
        node = document
        for step in reference.split("/"):
            assert step in node, reference
            node = node[step]


def test_every_schema_is_json_schema_draft_7_as_asyncapi_requires():
    for schema in asyncapi.document()["components"]["schemas"].values():
        Draft7Validator.check_schema(schema)


def test_each_service_has_one_topic_under_the_installations_prefix():
    channels = asyncapi.document("acme")["channels"]
    assert channels["schema"]["address"] == "acme.schema"
    assert list(channels["schema"]["messages"]) == ["SchemaBreaking", "SchemaAdditive", "SchemaResolved"]
    assert "TablePublished" in channels["ingest"]["messages"].keys() & channels["view"]["messages"].keys()
