"""Every name in the released OpenAPI document stays, whatever the Python classes and handlers are called."""

import json
import re
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from fastapi import FastAPI

from eigenvox.app.api.schema_names import SCHEMA_LOCATIONS, apply_published_names
from eigenvox.app.application import ROUTERS, Application

RELEASED_NAMES = set(Path(__file__).with_name("released_openapi_names.txt").read_text().splitlines())


def find_references(node):
    return re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(node))


def list_names(document):
    """One line for each name in `document` that a generated client exposes."""
    names = set()
    for path, path_item in document["paths"].items():
        for method, operation in path_item.items():
            prefix = f"operation {operation['operationId']}"
            names.add(f"{prefix} {method.upper()} {path}")
            names |= {f"{prefix} parameter {parameter['name']}" for parameter in operation.get("parameters", ())}
            names |= {f"{prefix} body {name}" for name in find_references(operation.get("requestBody"))}
            names |= {f"{prefix} response {name}" for name in find_references(operation["responses"])}
    for name, schema in document["components"]["schemas"].items():
        names.add(f"schema {name} title {schema.get('title', name)}")
        names |= {f"schema {name} value {value}" for value in schema.get("enum", ())}
        for field, field_schema in schema.get("properties", {}).items():
            names.add(f"schema {name} property {field}")
            names |= {f"schema {name} property {field} {target}" for target in find_references(field_schema)}
    return names


def generate_unpinned_document():
    return FastAPI.openapi(Application(MagicMock()))


def test_released_names_are_published():
    assert RELEASED_NAMES - list_names(Application(MagicMock()).openapi()) == set()


def test_schema_names_do_not_depend_on_class_names():
    expected = generate_unpinned_document()
    document = json.loads(json.dumps(expected).replace("#/components/schemas/", "#/components/schemas/Renamed"))
    schemas = document["components"]["schemas"]
    document["components"]["schemas"] = {f"Renamed{name}": schema for name, schema in schemas.items()}

    apply_published_names(expected)
    apply_published_names(document)

    released_schemas = {line.split()[1] for line in RELEASED_NAMES if line.startswith("schema ")} - {"Problem"}
    assert released_schemas <= SCHEMA_LOCATIONS.keys()
    assert RELEASED_NAMES & list_names(document) == RELEASED_NAMES & list_names(expected)


def test_new_class_cannot_take_a_published_name():
    document = json.loads(
        json.dumps(generate_unpinned_document()).replace("#/components/schemas/", "#/components/schemas/X")
    )
    schemas = document["components"]["schemas"]
    document["components"]["schemas"] = {f"X{name}": schema for name, schema in schemas.items()} | {"Verdict": {}}
    with pytest.raises(ValueError, match="Two schemas are named Verdict"):
        apply_published_names(document)


def test_operation_ids_do_not_depend_on_handler_names():
    explicit_ids = {getattr(route, "operation_id", None) for router in ROUTERS for route in router.routes}
    assert {line.split()[1] for line in RELEASED_NAMES if line.startswith("operation ")} <= explicit_ids
