import copy

import pytest

from tests.clients.compatibility import breaking_changes
from tests.clients.refresh import committed_document, current_document

GONE = object()
SCHEMAS = ("components", "schemas")
MODEL, DATASET = (*SCHEMAS, "Model", "properties"), (*SCHEMAS, "Dataset", "properties")
LIST_JOBS = ("paths", "/v1/jobs", "get")


@pytest.fixture(scope="module")
def document():
    return current_document()


def changed(document, place, value):
    node = result = copy.deepcopy(document)
    for step in place[:-1]:
        node = node[step]
    if value is GONE:
        del node[place[-1]]
    else:
        node[place[-1]] = value
    return result


def test_nothing_that_clients_rely_on_has_changed(document):
    assert breaking_changes(committed_document(), document) == []


def test_the_committed_document_has_every_addition(document):
    additions = breaking_changes(document, committed_document())
    assert not additions, "Run `python -m tests.clients.refresh`."


def test_operations_have_clean_ids_and_declare_their_errors(document):
    operations = [found for verbs in document["paths"].values() for found in verbs.values()]
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert all(name.isidentifier() and "v1" not in name for name in ids)
    for operation in operations:
        for status, response in operation["responses"].items():
            assert status < "400" or [*response["content"]] == ["application/problem+json"]


@pytest.mark.parametrize(
    ("place", "value", "expected"),
    [
        (("paths", "/v1/batches"), GONE, "POST /v1/batches is gone"),
        ((*LIST_JOBS, "operationId"), "jobs", "another operationId"),
        ((*LIST_JOBS, "parameters", 0), GONE, "query status is gone"),
        ((*LIST_JOBS, "parameters", 0, "required"), True, "query status is now required"),
        ((*LIST_JOBS, "responses", "200"), GONE, "200 is gone"),
        ((*MODEL, "rho"), GONE, "Model.rho is gone"),
        ((*MODEL, "loss", "enum", 0), GONE, "Model.loss can no longer be 'hinge'"),
        ((*MODEL, "l1_ratio", "maximum"), 0.5, "stricter maximum"),
        ((*MODEL, "l1_ratio", "default"), 0.5, "another default"),
        ((*MODEL, "kernel", "anyOf", 0, "oneOf", 0), GONE, "no longer be LinearKernel"),
        ((*SCHEMAS, "Model", "required"), ["loss", "C"], "Model.C is now required"),
        ((*DATASET, "n_rows"), GONE, "Dataset.n_rows is gone"),
        ((*DATASET, "label"), {"anyOf": [{"type": "string"}, {"type": "null"}]}, "now be null"),
        ((*DATASET, "feature_names", "items"), {"type": "integer"}, "no longer be string"),
        ((*SCHEMAS, "Dataset", "required"), [], "Dataset.id is now optional"),
    ],
)
def test_a_breaking_change_is_seen(document, place, value, expected):
    assert expected in "\n".join(breaking_changes(document, changed(document, place, value)))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ((*DATASET, "owner"), {"type": "string"}),
        ((*MODEL, "tolerance"), {"type": "number"}),
        ((*MODEL, "l1_ratio", "maximum"), 2),
        ((*MODEL, "rho", "description"), "Reworded."),
    ],
)
def test_an_addition_breaks_nothing(document, place, value):
    assert breaking_changes(document, changed(document, place, value)) == []
