"""The published names of the OpenAPI component schemas.

Generated clients use these names as type names, so they must not follow the names of Python classes. Each is tied to
a location in the API, which no rename or move in the code changes.
"""

from collections.abc import Iterator
from typing import Any

REF_PREFIX = "#/components/schemas/"

# Published name -> one location where the schema is used: `OPERATION_ID.responses`, `OPERATION_ID.requestBody`, or
# `SCHEMA.PROPERTY` of a schema listed earlier. A schema that is not listed takes the name of its class.
SCHEMA_LOCATIONS = {
    "Verdict": "verify.responses",
    "AudioQuality": "Verdict.quality",
    "Condition": "AudioQuality.condition",
    "Decision": "Verdict.decision",
    "Unscored": "Verdict.reason",
    "Identification": "identify.responses",
    "Candidate": "Identification.candidates",
    "Unnamed": "Identification.reason",
    "Enrolled": "enroll.responses",
    "Status": "Enrolled.status",
    "Speaker": "get_speaker.responses",
    "Enrollment": "Speaker.enrollments",
    "SpeakerPage": "list_speakers.responses",
    "OptOutPage": "list_opt_outs.responses",
    "OptOut": "OptOutPage.opt_outs",
    "LanguageResult": "identify_language.responses",
    "LanguageCandidate": "LanguageResult.languages",
    "LanguageStretch": "LanguageResult.stretches",
    "Reason": "LanguageResult.reason",
    "LanguageList": "list_languages.responses",
    "Language": "LanguageList.languages",
    "LanguageEnrolled": "enroll_language.responses",
    "LanguageEnrollment": "list_language_enrollments.responses",
    "RouterBody": "put_router.requestBody",
    "Destination": "RouterBody.routes",
    "NamedRouter": "get_router.responses",
    "RouterList": "list_routers.responses",
    "CallResult": "get_call.responses",
    "CallError": "CallResult.error",
    "ErrorCode": "CallError.code",
    "Ending": "CallResult.ended",
    "LoadedModels": "list_models.responses",
    "BundleInfo": "LoadedModels.models",
    "Measurement": "BundleInfo.measured",
    "Task": "BundleInfo.task",
    "AuditPage": "read_audit_trail.responses",
    "AuditEvent": "AuditPage.events",
    "Action": "AuditEvent.action",
    "Health": "alive.responses",
}


def apply_published_names(document: dict[str, Any]) -> None:
    """Rename the component schemas of the OpenAPI `document`, and all references to them, in place."""
    schemas = document["components"]["schemas"]
    parents = {
        operation["operationId"]: operation
        for path_item in document["paths"].values()
        for operation in path_item.values()
    }
    published_names = {}
    for published_name, location in SCHEMA_LOCATIONS.items():
        parent, key = location.split(".")
        generated_name = next(_iter_references(parents[parent][key]))["$ref"].removeprefix(REF_PREFIX)
        published_names[generated_name] = published_name
        parents[published_name] = schemas[generated_name].get("properties", {})

    for reference in _iter_references(document):
        name = reference["$ref"].removeprefix(REF_PREFIX)
        reference["$ref"] = REF_PREFIX + published_names.get(name, name)
    renamed_schemas = {}
    for generated_name, schema in schemas.items():
        name = published_names.get(generated_name, generated_name)
        if name in renamed_schemas:
            raise ValueError(f"Two schemas are named {name}. Add the new one to SCHEMA_LOCATIONS under another name.")
        renamed_schemas[name] = schema | {"title": name} if "title" in schema else schema
    document["components"]["schemas"] = dict(sorted(renamed_schemas.items()))


def _iter_references(node: object) -> Iterator[dict[str, Any]]:
    """Yield each object under `node` that has a `$ref`, depth first."""
    if isinstance(node, dict):
        if "$ref" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _iter_references(child)
