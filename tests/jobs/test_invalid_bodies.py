"""A body with a million faults costs no more than one with fifty."""

import json

import pytest
from pydantic import ValidationError

from benchmarks.rig.stand_in_jobs import single
from breakdown.api_schemas.datasets import InlineDataset
from breakdown.api_schemas.jobs import BatchRequest

UNKNOWN = {f"k{at}": [] for at in range(1000)}
BAD_CELLS = [""] * 1000
BAD_POINT = {"features": BAD_CELLS, "label": 1}


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"kind": "breakdown", "reference_direction": BAD_CELLS}, "reference_direction"),
        ({"kind": "breakdown", "criterion": {"type": "prediction", "row": UNKNOWN}}, "criterion"),
        ({"kind": "influence", "added_points": [BAD_POINT] * 200}, "added_points"),
        ({"model": {"loss": "hinge", "class_weight": UNKNOWN}}, "model"),
        (UNKNOWN, "k0"),
    ],
)
@pytest.mark.parametrize("jobs", [1000, 1001])
def test_validation_stops_early(fields, field, jobs):
    with pytest.raises(ValidationError) as caught:
        BatchRequest.model_validate({"jobs": [single() | fields] * jobs})
    assert caught.value.error_count() <= 250
    first = caught.value.errors()[0]
    assert first["type"] == "too_long" if jobs > 1000 else first["loc"][3] == field


def test_every_long_list_of_a_request_stops_at_its_first_fault():
    def lists(node):
        if isinstance(node, dict):
            yield from [node] if node.get("type") == "list" else []
            node = [value for key, value in node.items() if key != "metadata"]
        for inner in node if isinstance(node, list | tuple) else ():
            yield from lists(inner)

    found = [*lists([model.__pydantic_core_schema__ for model in (BatchRequest, InlineDataset)])]
    long = [one for one in found if one.get("max_length", 102) > 101 and not one.get("fail_fast")]
    assert [one.get("max_length") for one in long] == [1000], "only the batch's jobs"


def test_faults_keep_their_places_among_valid_jobs(api):
    jobs = [single(), single(seed=-1), single(), single(effort="lazy")]
    answer = api.http.post("/v1/batches", json={"jobs": jobs}).json()
    assert [fault["field"] for fault in answer["errors"]] == ["jobs.1.seed", "jobs.3.effort"]


def test_a_crowd_of_lists_is_refused_unparsed_but_brackets_in_text_are_no_lists(api):
    def detail(jobs):
        body = json.dumps({"jobs": jobs})
        headers = {"Content-Type": "application/json"}
        return api.http.post("/v1/batches", content=body, headers=headers).json()["detail"]

    assert "150,002 lists and objects" in detail([[]] * 150_000)
    assert "`jobs.0.name`" in detail([single('\\"' + "[" * 150_000 + "\\")])
