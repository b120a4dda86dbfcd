"""The API reference: it works without the internet, and every example in it is valid."""

import asyncio
import re

import httpx
import jsonschema_rs
import pytest
from playwright.sync_api import expect

from eigenvox.app.application import Application
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from tests.support.api import ANN_WAV
from tests.support.browser import launch_chromium
from tests.support.server import KEY


@pytest.fixture(scope="module")
def app(tmp_path_factory, speaker_bundle):
    """An application whose service is not started, so that it contacts no URL in an example."""
    bundles = {"speaker_bundle": str(speaker_bundle), "language_bundle": "language-gmm"}
    with Service.open(Settings(data_dir=tmp_path_factory.mktemp("docs"), api_key=KEY, **bundles)) as service:
        yield Application(service)


def list_examples(node):
    """Return the examples of a schema, where they are a list, or of a parameter or media type, where they are a map."""
    examples = node.get("examples", [])
    values = examples if isinstance(examples, list) else [example["value"] for example in examples.values()]
    return [*values, node["example"]] if "example" in node else values


def iter_objects(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_objects(child)


def test_every_example_matches_its_schema(app):
    document = app.openapi()
    cases = [(node.get("schema", node), example) for node in iter_objects(document) for example in list_examples(node)]
    assert cases
    for schema, example in cases:
        jsonschema_rs.validate({**schema, "components": document["components"]}, example)


def test_every_json_body_has_an_example_that_the_service_accepts(app):
    """Without one, Swagger UI generates a body with placeholders such as `additionalProp1`."""
    document, responses = app.openapi(), {}
    headers = {"Authorization": f"Bearer {KEY}"}
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", headers=headers)
    asyncio.run(client.post("/v1/speakers/ann/enrollments", content=ANN_WAV)).raise_for_status()
    for path, path_item in document["paths"].items():
        for method, operation in path_item.items():
            if media_type := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                names = [node["$ref"].rpartition("/")[2] for node in iter_objects(media_type) if "$ref" in node]
                nodes = [media_type, media_type["schema"], *(document["components"]["schemas"][name] for name in names)]
                examples = [example for node in nodes for example in list_examples(node)]
                assert examples, f"{method} {path} has no example body"
                for index, example in enumerate(examples):
                    request = client.request(method, re.sub(r"{\w+}", "ann", path), json=example)
                    responses[method, path, index] = asyncio.run(request)
    assert responses
    assert {key: response.text for key, response in responses.items() if not response.is_success} == {}


@pytest.mark.external
def test_page_sends_a_recording_and_loads_nothing_from_other_hosts(server, tmp_path):
    (recording := tmp_path / "ann.wav").write_bytes(ANN_WAV)
    with launch_chromium(recording) as browser:
        page, blocked_urls = browser.new_page(), []

        def block_request(route):
            blocked_urls.append(route.request.url)
            route.abort()

        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(server.url), block_request)
        page.goto(f"{server.url}/docs")
        page.locator("button.authorize").click()
        page.locator(".auth-container input").fill(server.key)
        page.locator(".auth-container button.authorize").click()
        page.locator(".auth-container button.btn-done").click()
        operation = page.locator(".opblock[id$='-diarize']")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        operation.locator("input[type=file]").set_input_files(recording)
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text("speech_seconds", timeout=120_000)
    assert blocked_urls == []
