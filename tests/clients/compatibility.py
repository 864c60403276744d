"""What one OpenAPI document takes away from the clients of another.

A request must go on accepting all that it did. A response must keep its fields and their types;
it may gain fields, values of an enum and members of a union, as a new job kind needs.
"""

import math

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
# Null only in answers to requests that the first release refused.
_NULL_WITH_SEVERAL_CLASSES = {"Fit.intercept", "Fit.standardized_intercept", "Predictions.positive"}


def breaking_changes(old, new):
    return sorted(set(_Comparison(old, new).changes()))


def _operations(document):
    paths = document["paths"].items()
    return {
        f"{verb.upper()} {path}": found for path, verbs in paths for verb, found in verbs.items()
    }


def _parameters(operation):
    """As the schema of one object."""
    named = {f"{found['in']} {found['name']}": found for found in operation.get("parameters", [])}
    return {
        "type": "object",
        "properties": {name: found["schema"] for name, found in named.items()},
        "required": [name for name, found in named.items() if found.get("required")],
    }


def _choices(schema):
    """The members of a union, by their component's name or else their type."""
    members = schema.get("anyOf") or schema.get("oneOf")
    if members is None:
        return {schema.get("$ref", "").rpartition("/")[2] or schema.get("type", "any"): schema}
    return {name: choice for member in members for name, choice in _choices(member).items()}


def _values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


class _Comparison:
    def __init__(self, old, new):
        self._old, self._new = old, new
        self._compared = set()

    def changes(self):
        operations = _operations(self._new)
        for where, old in _operations(self._old).items():
            if where in operations:
                yield from self._operation(where, old, operations[where])
            else:
                yield f"{where} is gone"

    def _operation(self, where, old, new):
        for key in ("operationId", "tags"):
            if old.get(key) != new.get(key):
                yield f"{where} has another {key}"
        yield from self._schema(where, _parameters(old), _parameters(new), is_request=True)
        old_body, new_body = old.get("requestBody", {}), new.get("requestBody", {})
        if new_body.get("required") and not old_body.get("required"):
            yield f"{where} now needs a body"
        yield from self._content(f"{where} body", old_body, new_body, is_request=True)
        for status, response in old["responses"].items():
            if status in new["responses"]:
                yield from self._content(f"{where} {status}", response, new["responses"][status])
            else:
                yield f"{where} {status} is gone"

    def _content(self, where, old, new, is_request=False):
        for media_type, content in old.get("content", {}).items():
            if media_type in new.get("content", {}):
                schemas = content.get("schema", {}), new["content"][media_type].get("schema", {})
                yield from self._schema(where, *schemas, is_request)
            else:
                yield f"{where} is no longer {media_type}"

    def _schema(self, where, old, new, is_request):
        olds, news = _choices(old), _choices(new)
        if is_request and "default" in old and old["default"] != new.get("default"):
            yield f"{where} has another default"
        for name, choice in olds.items():
            if name not in news:
                if is_request or name != "null":
                    yield f"{where} can no longer be {name}"
            elif "$ref" not in choice:
                yield from self._shape(where, choice, news[name], is_request)
            elif (name, is_request) not in self._compared:
                self._compared.add((name, is_request))
                schemas = (side["components"]["schemas"][name] for side in (self._old, self._new))
                yield from self._schema(name, *schemas, is_request)
        for name, choice in news.items():
            allowed = name == "null" and where in _NULL_WITH_SEVERAL_CLASSES
            if not (is_request or allowed) and name not in olds and "$ref" not in choice:
                yield f"{where} can now be {name}"

    def _shape(self, where, old, new, is_request):
        if _values(new) is not None and (_values(old) is not None or is_request):
            for value in set(_values(old) or ["free text"]) - set(_values(new)):
                yield f"{where} can no longer be {value!r}"
        if is_request:
            yield from _tightened(where, old, new)
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                yield from self._schema(f"{where}[]", old[key], new[key], is_request)
        fields = new.get("properties", {})
        for name, field in old.get("properties", {}).items():
            if name in fields:
                yield from self._schema(f"{where}.{name}", field, fields[name], is_request)
            else:
                yield f"{where}.{name} is gone"
        was, now = set(old.get("required", [])), set(new.get("required", []))
        for name in now - was if is_request else (was - now) & set(fields):
            yield f"{where}.{name} is now {'required' if is_request else 'optional'}"


def _tightened(where, old, new):
    tighter = [key for key in _LOWER_BOUNDS if new.get(key, -math.inf) > old.get(key, -math.inf)]
    tighter += [key for key in _UPPER_BOUNDS if new.get(key, math.inf) < old.get(key, math.inf)]
    if new.get("pattern") not in (None, old.get("pattern")):
        tighter.append("pattern")
    return [f"{where} has a stricter {key}" for key in tighter]
