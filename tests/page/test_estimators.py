"""Choosing an estimator and its parameters on the page."""

import json

import pytest
from playwright.sync_api import expect

from breakdown.api_schemas.estimators import ESTIMATORS

SENT = """async () => {
  const { requestFor } = await import("./page/request.js");
  const { tables, tablesAreTaken } = await import("./page/table.js");
  await tablesAreTaken();
  return JSON.stringify(requestFor(tables, "name"));
}"""
OF_A_SPEC = ("loss", "C", "standardize", "kernel", "class_weight", "scaling-note", "prove")


@pytest.fixture
def form(page, service_url):
    page.goto(service_url)
    page.check("#sample")
    page.select_option("#kind", "guarantee")
    return page


def test_each_estimator_shows_only_its_own_controls(form, http):
    for name, schema in ESTIMATORS.items():
        form.select_option("#estimator", name)
        assert not any(form.is_visible(f"#{control}") for control in OF_A_SPEC)
        own = schema(estimator=name).params.model_dump()
        for field in form.locator("#params input:enabled").all():
            param = field.get_attribute("data-param")
            # Typing the default that the field shows changes nothing.
            field.evaluate("input => input.value = input.placeholder")
            assert param in own
        checked = http.post("/v1/checks", json=json.loads(form.evaluate(SENT))).json()
        seeded = own | {"random_state": 0} if "random_state" in own else own
        unset = {"name": None, "threshold": None}
        assert checked["request"]["model"] == {"estimator": name, "params": seeded, **unset}
        assert form.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_estimator_runs_and_is_listed_by_name(form):
    form.select_option("#estimator", "DecisionTreeClassifier")
    form.fill("#param-max_depth", "1")
    form.fill("#draws", "3")
    form.select_option("#effort", "quick")
    form.click("#run")
    report = form.frame_locator("#report")
    expect(report.locator(".claim.random")).to_contain_text("worst of 3 draws")
    expect(report.locator(".claim.proved")).to_have_count(0)
    expect(form.locator("#jobs")).to_contain_text("DecisionTreeClassifier")


def test_questions_that_need_a_spec_take_the_estimator_away(form):
    form.select_option("#estimator", "DecisionTreeClassifier")
    for kind, criterion in ("harden", "angle"), ("breakdown", "sign"):
        form.select_option("#kind", kind)
        form.select_option("#criterion", criterion)
        expect(form.locator("#estimator")).to_be_hidden()
        assert json.loads(form.evaluate(SENT))["model"]["loss"] == "logistic"


def test_a_bad_parameter_is_marked_and_a_share_stays_a_share(form):
    form.select_option("#estimator", "RandomForestClassifier")
    form.fill("#param-n_estimators", "1000000")
    expect(form.locator("#model-problem")).to_contain_text("n_estimators")
    expect(form.locator("[aria-invalid=true]")).to_have_id("param-n_estimators")
    form.fill("#param-n_estimators", "5")
    form.click("text=More parameters")
    for typed, kind in ("1.0", float), ("1", int):
        form.fill("#param-max_features", typed)
        assert type(json.loads(form.evaluate(SENT))["model"]["params"]["max_features"]) is kind
