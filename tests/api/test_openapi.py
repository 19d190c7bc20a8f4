import json

from ninja.openapi.schema import OpenAPISchema

from controlplane.api.urls import api
from tests.api.openapi import document
from tests.support.installation import ROOT


def test_no_two_schemas_share_a_name():
    """The document keeps only the last of them, and so would describe some route wrongly."""
    fields = {}

    class Watched(OpenAPISchema):
        def add_schema_definitions(self, definitions):
            for name, schema in definitions.items():
                found = list(schema.get("properties") or schema.get("enum") or ())
                assert fields.setdefault(name, found) == found, f"Two classes are named {name}."
            super().add_schema_definitions(definitions)

    Watched(api, "/api/v1/")
    assert "SessionDetail" in fields


def test_the_published_document_is_current():
    current = (ROOT / "docs" / "openapi.json").read_text() == document()
    assert current, "The routes have changed: run `make openapi`."


def test_every_operation_is_described():
    operations = [one for methods in json.loads(document())["paths"].values() for one in methods.values()]
    assert [one["operationId"] for one in operations if not one.get("description")] == []


def test_the_manual_lists_every_route():
    docs = ROOT / "docs"
    manual = (docs / "api.md").read_text()
    paths = (
        path.removeprefix("/api/v1") for path in json.loads((docs / "openapi.json").read_text())["paths"]
    )
    assert [path for path in paths if f"`{path}`" not in manual and not path.startswith("/journal/")] == []
