"""The AsyncAPI 3 document, made from the contracts so that it can't drift from what is sent.

Usage: python -m lastgood.events.asyncapi > docs/asyncapi.json
"""

import inspect
import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from lastgood.events import contracts
from lastgood.events.contracts import Event
from lastgood.events.envelope import CONTENT_TYPE, DATA_VERSION, Envelope

_ABOUT = (
    "Each service writes its events to one Kafka topic, as CloudEvents in JSON, keyed by asset id. "
    "An event can arrive twice, under the same `id`, and late or out of order. "
    "Ignore the fields, event types and enum values that you don't know."
)


def event_kinds() -> list[type[Event]]:
    """Every contract that is sent, and none of the bases that they share."""
    classes = (each for each in vars(contracts).values() if inspect.isclass(each))
    return [each for each in classes if issubclass(each, Event) and "event_type" in vars(each)]


def document(topic_prefix: str = "lastgood") -> dict[str, Any]:
    kinds = event_kinds()
    producers = sorted({producer for kind in kinds for producer in kind.producers})
    sent = {producer: [kind for kind in kinds if producer in kind.producers] for producer in producers}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Lastgood events", "version": str(DATA_VERSION), "description": _ABOUT},
        "defaultContentType": CONTENT_TYPE,
        "servers": {
            "kafka": {
                "host": "{broker}",
                "protocol": "kafka",
                "description": "The broker of a cluster. Embedded mode has none.",
                "variables": {"broker": {"default": "127.0.0.1:9092"}},
            }
        },
        "channels": {name: _channel(f"{topic_prefix}.{name}", name, each) for name, each in sent.items()},
        "operations": {f"send{name.title()}Events": _operation(name, each) for name, each in sent.items()},
        "components": {
            "messages": {kind.__name__: _message(kind) for kind in kinds},
            "schemas": _schemas([Envelope, *kinds]),
        },
    }


def _channel(topic: str, producer: str, kinds: list[type[Event]]) -> dict[str, Any]:
    return {
        "address": topic,
        "description": f"The events of the {producer} service.",
        "messages": {kind.__name__: _ref(f"components/messages/{kind.__name__}") for kind in kinds},
    }


def _operation(producer: str, kinds: list[type[Event]]) -> dict[str, Any]:
    return {
        "action": "send",
        "channel": _ref(f"channels/{producer}"),
        "messages": [_ref(f"channels/{producer}/messages/{kind.__name__}") for kind in kinds],
    }


def _message(kind: type[Event]) -> dict[str, Any]:
    own = {"type": {"const": kind.event_type}, "data": _ref(f"components/schemas/{kind.__name__}")}
    return {
        "name": kind.event_type,
        "summary": " ".join((kind.__doc__ or "").split()),
        "headers": {"type": "object", "properties": {"content-type": {"const": CONTENT_TYPE}}},
        "payload": {"allOf": [_ref("components/schemas/Envelope"), {"type": "object", "properties": own}]},
        "bindings": {
            "kafka": {"key": {"type": "string", "description": "The asset's id."}, "bindingVersion": "0.5.0"}
        },
    }


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _schemas(models: list[type[BaseModel]]) -> dict[str, Any]:
    """As a reader takes them: a field with a default is optional, since older events lack it."""
    _, found = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Untitled,
    )
    return dict(found["$defs"])


def _ref(path: str) -> dict[str, str]:
    return {"$ref": f"#/{path}"}


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
