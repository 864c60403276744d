"""The buttons that lead from a gate that fails to one that passes."""

import numpy as np
import polars as pl
import pytest
from marionette_driver import By
from playwright.sync_api import expect

from tests.page.browsers import firefox, opened
from tests.page.test_refill import FLIPS, FOREST, FROZEN, PLAIN

SHOW = """async (job) => {
  const { showNextSteps } = await import("./page/next_steps.js");
  showNextSteps(job);
  outcome.hidden = false;
}"""
ONE_FAMILY = {"losses": ["logistic"], "rhos": [1], "transforms": [], "vote_parts": []}
ACCURACY = {"type": "metric", "metric": "accuracy", "at_least": 0.8}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """With so many columns and next to no penalty, a model learns each wrong label."""
    labels = np.arange(40) % 2
    rows = np.random.default_rng(0).normal(size=(40, 16)) + 3 * labels[:, None]
    path = tmp_path_factory.mktemp("steps") / "wide.csv"
    pl.DataFrame(rows).with_columns(y=pl.Series(labels)).write_csv(path)
    return path


@pytest.fixture
def form(browser, service_url):
    with opened(browser, {"width": 360, "height": 740}) as page:
        page.goto(service_url)
        yield page


@pytest.fixture
def search(client, http, table):
    """A search's request, as a job has it."""
    request = {"kind": "harden", "dataset_id": client.upload(table, label="y").id, "model": PLAIN}
    request |= {"contamination": FLIPS, "criterion": ACCURACY, "tolerate_fraction": 0.05}
    return http.post("/v1/checks", json=request | {"effort": "quick", "seed": 3}).json()["request"]


def submitted(form, http, button):
    with form.expect_response(lambda answer: answer.url.endswith("/v1/jobs")) as sent:
        form.get_by_role("button", name=button).click()
    assert sent.value.status == 202, sent.value.text()
    job = sent.value.json()
    http.post(f"/v1/jobs/{job['id']}/cancel")
    form.goto(form.url.partition("#")[0])
    return job["request"]


def test_from_a_failed_gate_to_a_passing_one(form, client, table):
    verdict = form.frame_locator("#report").locator(".verdict")
    form.set_input_files("#file", table)
    for control, text in {"#label": "y", "#C": "1000", "#tolerate": "5"}.items():
        form.fill(control, text)
    form.select_option("#effort", "quick")
    form.click("#run")
    assert "Fail" in verdict.inner_text()
    expect(verdict).to_be_in_viewport()
    expect(form.get_by_role("button", name="Find a model that passes")).to_be_in_viewport(ratio=1)
    # A search of every family would take most of the test's time.
    form.route(
        "**/v1/jobs",
        lambda route: route.continue_(post_data=route.request.post_data_json | ONE_FAMILY),
        times=1,
    )
    form.click("text=Find a model that passes")
    expect(form.locator("#next")).not_to_contain_text("fails the gate")
    assert (choice := client.job(form.url.partition("#")[2]).result.model)
    form.click("text=Run the gate on this model")
    expect(form.locator("#kind")).to_have_value("breakdown")
    expect(form.locator("#outcome")).to_be_visible()
    assert "Pass" in verdict.inner_text()
    assert client.job(form.url.partition("#")[2]).request.model == choice
    assert form.is_hidden("#next") and form.input_value("#file").endswith("wide.csv")
    assert form.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_gate_gets_the_choice_whole(form, http, search):
    weighted = FROZEN | {
        "class_weight": {"0": 0.75, "1": 1.5},
        "standardize": {"center": [0.1] * 16, "scale": [2.0] * 16},
        "transform": {"knots": [[0.0, 3.0]] * 16},
    }
    for model in (
        weighted,
        {"vote": weighted, "parts": 5},
        {"vote": FOREST | {"params": {}}, "parts": 3},
    ):
        gate = {
            name: search[name]
            for name in search.keys() - {"losses", "rhos", "transforms", "vote_parts"}
        }
        gate |= {"kind": "breakdown", "model": model}
        expected = http.post("/v1/checks", json=gate).raise_for_status().json()["request"]
        result = {"kind": "harden", "model": model, "verdict": "pass"}
        form.evaluate(SHOW, {"request": search, "result": result})
        assert submitted(form, http, "Run the gate on this model") == expected


def test_where_no_model_will_do_a_smaller_share_and_a_higher_cost_are_offered(form, http, search):
    within = {"model": {"loss": "square", "C": 0.1}, "cost": 0.01, "rows": 1, "fraction": 0.017}
    beyond = within | {"cost": 0.125, "rows": 3, "fraction": 0.05}
    result = {"kind": "harden", "model": None, "within_cost": within, "beyond_cost": beyond}
    form.evaluate(SHOW, {"request": search, "result": result})
    expect(form.locator("#next")).to_contain_text("No model will do within a cost of 3 points.")
    gate = submitted(form, http, "Run the gate at 1.7% instead")
    assert (gate["model"]["loss"], gate["tolerate_fraction"]) == ("square", 0.017)
    form.evaluate(SHOW, {"request": search, "result": result})
    assert submitted(form, http, "a pass costs 12.5 points") == search | {"max_cost": None}
    form.evaluate(SHOW, {"request": search | {"criterion": None}, "result": result})
    expect(form.locator("#next")).to_contain_text("a floor costs 12.5 points")


def test_after_a_gate_with_no_criterion_the_choice_can_be_put_to_that_gate(form, http, search):
    gate = {"request": search | {"criterion": None}}
    gate["result"] = {"kind": "breakdown", "verdict": "fail", "harden_request": search | ONE_FAMILY}
    form.evaluate(SHOW, gate)
    form.click("text=Find a model that passes")
    expect(form.locator("#next")).to_contain_text("That gate had no criterion", timeout=60_000)
    form.reload()
    choice = http.get(f"/v1/jobs/{form.url.partition('#')[2]}").json()["result"]["model"]
    first = submitted(form, http, "Run the first gate on it")
    assert (first["kind"], first["model"], first["criterion"]) == ("breakdown", choice, None)
    assert first["tolerate_fraction"] == search["tolerate_fraction"]


def test_in_firefox_a_search_s_choice_is_gated(service_url, client, search, tmp_path):
    job = client.run(search | ONE_FAMILY | {"tolerate_fraction": 0.02})
    with firefox(tmp_path) as browser:
        browser.navigate(f"{service_url}#{job.id}")
        browser.find_element(By.CSS_SELECTOR, "#outcome:not([hidden]) #next button").click()
        browser.find_element(By.CSS_SELECTOR, "#outcome:not([hidden]) #next[hidden]")
        gate = client.job(browser.get_url().partition("#")[2])
    assert (gate.kind, gate.request.model, gate.result.verdict) == (
        "breakdown",
        job.result.model,
        "pass",
    )
