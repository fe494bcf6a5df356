"""What decides a target's rows, apart from the data."""

import hashlib
import json
from collections.abc import Mapping

from lastgood.run.pipelines.definition.ir import Ir, Source, node_of
from lastgood.run.pipelines.definition.topology import in_order

_NO_PART_IN_ROWS = {"id", "description", "table", "quarantine", "max_failed_percent"}


def digests(ir: Ir, inputs: Mapping[str, str]) -> dict[str, str]:
    """A digest for each node, of itself, the nodes above it and the tables that they read."""
    found: dict[str, str] = {}
    for node in in_order(ir):
        table_id = inputs.get(node.table) if isinstance(node, Source) else None
        own = node.model_dump(mode="json", exclude=_NO_PART_IN_ROWS, exclude_defaults=True)
        text = json.dumps([own, table_id, [found[node_of(each)] for each in node.inputs]], sort_keys=True)
        found[node.id] = hashlib.sha256(text.encode()).hexdigest()
    return found
