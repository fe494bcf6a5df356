"""The public OpenAPI document: the /api/v1 part of each service's own."""

import json
import re
from collections.abc import Sequence
from typing import Any

_NO_TOKEN = {"create_token", "get_status"}


def public_document(documents: Sequence[dict[str, Any]]) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    schemas: dict[str, Any] = {}
    for document in documents:
        public = {path: item for path, item in document["paths"].items() if path.startswith("/api/v1/")}
        for path, item in public.items():
            paths.setdefault(path, {}).update(item)
        _collect(public, document.get("components", {}).get("schemas", {}), schemas)
    for item in paths.values():
        for operation in item.values():
            operation["security"] = [] if operation["operationId"] in _NO_TOKEN else [{"token": []}]
            problem = operation["responses"]["4XX"]["content"]
            problem.setdefault(
                "application/problem+json", {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}
            )
            for media_type in set(problem) - {"application/problem+json"}:
                del problem[media_type]
    return {
        "openapi": documents[0]["openapi"],
        "info": {"title": "Lastgood", "version": documents[0]["info"]["version"]},
        "paths": dict(sorted(paths.items())),
        "components": {
            "schemas": dict(sorted(schemas.items())),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _collect(referring: Any, known: dict[str, Any], into: dict[str, Any]) -> None:
    """Copy the schemas that are referred to, and so none of the internal API's."""
    for name in set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(referring))):
        if name not in into:
            into[name] = known[name]
            _collect(known[name], known, into)
        elif into[name] != known[name]:
            raise ValueError(f"Two services describe different shapes as {name}")
