"""The public document is made of the services' own."""

from lastgood.web.openapi import public_document


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def document_of(service, status):
    operation = {"operationId": service, "responses": {"200": ref("Page"), "4XX": {"content": {}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Lastgood {service}", "version": "1"},
        "paths": {f"/api/v1/{service}": {"get": operation}, "/internal/secret": {"get": ref("Secret")}},
        "components": {
            "schemas": {"Page": {"items": ref("Status")}, "Status": {"enum": [status]}, "Secret": {}}
        },
    }


def test_two_services_may_give_one_name_to_different_shapes():
    public = public_document(
        [document_of("ingest", "a"), document_of("view", "a"), document_of("notify", "b")]
    )

    assert [item["get"]["responses"]["200"] for item in public["paths"].values()] == [
        ref("Page"),
        ref("NotifyPage"),
        ref("Page"),
    ]
    assert public["components"]["schemas"] == {
        "Page": {"items": ref("Status")},
        "Status": {"enum": ["a"]},
        "NotifyPage": {"items": ref("NotifyStatus"), "title": "NotifyPage"},
        "NotifyStatus": {"enum": ["b"], "title": "NotifyStatus"},
    }
