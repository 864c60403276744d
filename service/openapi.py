"""What the OpenAPI document says of every route: keys, and errors as problems."""

from typing import Any

from breakdown.service.access import is_open
from breakdown.service.errors import PROBLEM_JSON, problems

_MEMBER_NAMES = {".": "POINT", ",": "COMMA", "B": "CAPITAL_B"}
_JSON_LINES = "application/x-ndjson"
_PROBLEM = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            responses = operation["responses"]
            for body in operation.get("requestBody", {}).get("content", {}).values():
                _name_schema(body, components["schemas"])
            if not is_open(path):
                operation["security"] = [{"key": []}, {}]
                for code, problem in problems(401, 403).items():
                    responses[str(code)] = {"description": problem["description"]}
            for status, response in responses.items():
                if status >= "400":
                    response["content"] = _PROBLEM
                elif _JSON_LINES in response.get("content", {}):
                    # Generators know no JSON Lines, and drop the answer unless it is also text.
                    response["content"]["text/plain"] = response["content"][_JSON_LINES]
    for schema in components["schemas"].values():
        for field in schema.get("properties", {}).values():
            for choice in field.get("anyOf", [field]):
                _name_members(choice)
                if choice is not field and "const" in choice:
                    # openapi-python-client tries no other choice once a `const` does not match.
                    choice["enum"] = [choice.pop("const")]
    return document


def _name_schema(body: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Generators name a class after its component, so move a body written in place to one."""
    if "properties" in body["schema"]:
        title = body["schema"]["title"]
        schemas[title], body["schema"] = body["schema"], {"$ref": f"#/components/schemas/{title}"}


def _name_members(schema: dict[str, Any]) -> None:
    """Generators upper-case an enum's values, which confuses `B` with `b` and cannot spell `,`."""
    values = schema.get("enum", [])
    if any(value in _MEMBER_NAMES for value in values):
        schema["x-enum-varnames"] = [_MEMBER_NAMES.get(value, value.upper()) for value in values]
