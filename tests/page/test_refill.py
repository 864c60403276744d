"""An opened job's question goes back into the form, which then asks just the same."""

import json

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.page.browsers import LAPTOP, opened
from tests.page.test_estimators import SENT

TABLE = pl.DataFrame(
    {
        "dose": [at * 7 % 11 + at % 2 * 4.5 for at in range(40)],
        "age": [at * 5 % 17 for at in range(40)],
        "site": ["a", "b, c", "d", "e"] * 10,
        "y": ["no", "yes", "yes", "no", "no"] * 8,
    }
)
FLIPS = {"type": "label_flip"}
FROZEN = {
    "loss": "hinge",
    "C": 1 / 3,
    "class_weight": {"no": 0.75, "yes": 1.5},
    "standardize": {"center": [0.1, 0.2], "scale": [2.0, 3.0]},
    "transform": {"knots": [[0.0, 9.0], [1.0, 15.0]]},
    "intercept_scaling": 2.0,
}
FOREST = {
    "estimator": "RandomForestClassifier",
    "params": {"n_estimators": 2, "max_features": 1.0, "max_depth": 1},
}
ANGLE = {"type": "angle", "degrees": 30}
LOG_LOSS = {"type": "metric", "metric": "log_loss", "at_most": 0.9}
SOME = FLIPS | {"only": {"column": "site", "values": ["a", "b, c"]}, "by": "site"}
PLAIN = {"loss": "logistic", "C": 2}
# Each with the fields that the form has no control for.
QUESTIONS = [
    (
        {"kind": "breakdown", "model": FROZEN, "criterion": ANGLE, "seed": 7}
        | {"contamination": {"type": "insert", "radius": 3}, "tolerate_fraction": 0.029},
        {"seed", "standardize", "transform", "intercept_scaling"},
    ),
    (
        {"kind": "guarantee", "model": FOREST, "fraction": 0.05, "draws": 2, "class_value": "no"}
        | {"contamination": {"type": "bounded", "within": "range"}, "metrics": ["f1"]},
        set(),
    ),
    (
        {"kind": "breakdown", "model": {"vote": FROZEN, "parts": 3}, "contamination": FLIPS},
        {"standardize", "transform", "intercept_scaling"},
    ),
    ({"kind": "harden", "model": FOREST, "contamination": FLIPS, "tolerate_fraction": 0.03}, set()),
    ({"kind": "fit", "model": {"vote": FOREST, "parts": 3}}, set()),
    (
        {"kind": "harden", "model": PLAIN, "contamination": SOME, "criterion": LOG_LOSS}
        | {"tolerate_fraction": 0.25, "max_cost": None},
        set(),
    ),
    (
        {"kind": "breakdown", "model": PLAIN | {"transform": "rank"}, "contamination": FLIPS}
        | {"criterion": {"type": "prediction", "row": {"dose": 2.5, "age": 3}}},
        set(),
    ),
    (
        {"kind": "fit", "model": {"loss": "square", "regularization_grid": [0.1, 1]}},
        {"regularization_grid"},
    ),
]


@pytest.fixture
def form(browser, service_url):
    with opened(browser, LAPTOP) as page:
        page.goto(service_url)
        yield page


@pytest.fixture
def dataset(client):
    return client.upload(TABLE, label="y", group_columns=["site"], exclude=["site"])


def open_job(form, http, request):
    """Its request as stored. It need not run for that."""
    job = http.post("/v1/jobs", json=request | {"effort": "quick"}).raise_for_status().json()
    http.post(f"/v1/jobs/{job['id']}/cancel")
    form.evaluate("id => { problem.hidden = outcome.hidden = true; location.hash = id }", job["id"])
    expect(form.locator("#problem:visible, #outcome:visible")).to_have_count(1)
    return job["request"] | {"name": "name"}


def asked(form, http):
    headers = {"Content-Type": "application/json"}
    answer = http.post("/v1/checks", content=form.evaluate(SENT), headers=headers)
    return answer.raise_for_status().json()["request"]


def kept(form):
    return {text.partition(":")[0] for text in form.locator("#kept code").all_inner_texts()}


def test_the_form_asks_what_each_job_asked(form, http, dataset):
    for question, beyond_the_form in QUESTIONS:
        stored = open_job(form, http, question | {"dataset_id": dataset.id})
        # As text, since 1.0 and 1 are equal in Python and differ in scikit-learn.
        assert json.dumps(asked(form, http)) == json.dumps(stored)
        assert kept(form) == beyond_the_form


def test_a_regression_keeps_its_effects_and_clusters(form, http, client):
    options = {"outcome": "number", "group_columns": ["site"], "exclude": ["site", "y"]}
    dataset = client.upload(TABLE, label="dose", **options)
    test = {"type": "significance", "feature": "age", "cov_type": "cluster", "cluster": "site"}
    model = {"loss": "least_squares", "fixed_effects": ["site"]}
    request = {"kind": "breakdown", "dataset_id": dataset.id, "model": model, "criterion": test}
    assert open_job(form, http, request) == asked(form, http)
    assert kept(form) == set()


def test_what_is_kept_follows_the_model_until_it_is_changed_or_dropped(form, http, client, dataset):
    test = client.upload(TABLE[:10], like=dataset)
    tables = {"dataset_id": dataset.id, "test_dataset_id": test.id}
    stored = open_job(form, http, QUESTIONS[0][0] | tables)
    form.select_option("#kind", "guarantee")
    request = asked(form, http)
    assert (request["model"], request["test_dataset_id"]) == (stored["model"], test.id)
    form.select_option("#standardize", "false")
    form.get_by_label("Drop intercept_scaling").click()
    changes = {"standardize": False, "intercept_scaling": None}
    assert asked(form, http)["model"] == stored["model"] | changes
    assert kept(form) == {"transform"}


def test_a_job_whose_table_is_gone_opens_and_says_so(form, client, service_url):
    dataset = client.upload(TABLE[:30], label="y")
    job = client.run({"kind": "fit", "dataset_id": dataset.id, "model": PLAIN})
    client.delete_dataset(dataset.id)
    form.goto(f"{service_url}#{job.id}")
    expect(form.frame_locator("#report").locator(".summary")).to_be_visible()
    expect(form.locator("#unfilled")).to_contain_text("its table has been deleted")
