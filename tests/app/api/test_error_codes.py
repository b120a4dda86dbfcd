"""`ErrorCode` lists exactly the codes that the service and the engine raise, and the OpenAPI document publishes it."""

import ast
from pathlib import Path
from typing import get_args
from unittest.mock import MagicMock

import eigenvox
from eigenvox.app.api.problems import ROUTING_ERRORS, STATUS_BY_CODE
from eigenvox.app.application import Application
from eigenvox.app.errors import ErrorCode

ERROR_CODES = set(get_args(ErrorCode.__value__))
CODE_ARGUMENT_INDEX = {"build_problem_response": 1, "with_error": 0, "_fail": 0}


def iter_code_expressions(node):
    """Yield the expressions that `node` uses as an error code: a class default, or an argument."""
    match node:
        case ast.ClassDef(name=name, body=statements) if name.endswith("Error"):
            for statement in statements:
                if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "code":
                    yield statement.value
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            if name.endswith("Error") or name in CODE_ARGUMENT_INDEX:
                index = CODE_ARGUMENT_INDEX.get(name, 1)
                yield from node.args[index : index + 1]
                yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")


def find_raised_codes():
    package_directory = Path(eigenvox.__file__).parent
    return {
        literal.value
        for package in ("app", "engine")
        for path in (package_directory / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        for expression in iter_code_expressions(node)
        for literal in ast.walk(expression)
        if isinstance(literal, ast.Constant) and isinstance(literal.value, str)
    } | {code for code, _ in ROUTING_ERRORS.values()}


def test_enum_matches_the_raised_codes():
    assert find_raised_codes() == ERROR_CODES
    assert STATUS_BY_CODE.keys() <= ERROR_CODES


def test_http_and_stream_errors_share_the_published_enum():
    schemas = Application(MagicMock()).openapi()["components"]["schemas"]
    assert set(schemas["ErrorCode"]["enum"]) == ERROR_CODES
    for name in ("Problem", "CallError"):
        assert schemas[name]["properties"]["code"]["$ref"] == "#/components/schemas/ErrorCode"
