"""A published specification, asked on the page of a Stata file."""

import csv
import json

import pytest
import statsmodels.formula.api as smf
from playwright.sync_api import expect

from tests.page.test_estimators import SENT
from tests.reports.panel import write_panel

EFFECTS = "group_columns exclude fixed_effects"
ROLES = {
    "code": "id_column",
    "state": f"{EFFECTS} cluster",
    "year": EFFECTS,
    **dict.fromkeys(["law", "income"], "include"),
}
OF_A_CLASSIFIER = ("positive", "test", "threshold", "estimator", "kernel", "class_weight", "rho")


@pytest.fixture
def frame(tmp_path):
    return write_panel(tmp_path / "panel.dta")


@pytest.fixture
def form(page, service_url, frame, tmp_path):
    page.goto(service_url)
    assert not [id for id in ("label-outcome", "cov_type", "low") if page.is_visible(f"#{id}")]
    page.set_input_files("#file", tmp_path / "panel.dta")
    page.click("#columns summary")
    page.select_option("#label-outcome", "number")
    page.select_option("#unassigned", "unused")
    page.fill("#label", "wage")
    page.keyboard.press("Tab")
    expect(page.locator("#table-problem")).to_contain_text("the role include")
    for column, role in ROLES.items():
        give(page, column, role)
    expect(page.locator("#reading")).to_contain_text("Rows: 120. Features: 2.")
    return page


def give(form, column, role):
    form.get_by_label(f"Role of {column}", exact=True).select_option(role)


def offered(form, control):
    return form.locator(f"#{control} option:not([hidden])").evaluate_all(
        "all => all.map(o => o.value)"
    )


def test_dropped_clusters_end_a_clustered_test(form, frame):
    assert not [control for control in OF_A_CLASSIFIER if form.is_visible(f"#{control}")]
    assert offered(form, "kind") == ["breakdown", "guarantee", "fit"]
    assert offered(form, "contamination") == ["drop", "outcome"]
    assert offered(form, "loss") == ["least_squares", "poisson"]
    form.select_option("#minus", "law")
    expect(form.locator("[aria-invalid=true]:visible")).to_have_id("minus")
    form.select_option("#criterion", "significance")
    form.select_option("#use_t", "true")
    form.click("#suspects summary")
    form.select_option("#suspect-by", "state")
    form.select_option("#effort", "quick")
    form.click("#run")

    def p_value(rows):
        model = smf.ols("wage ~ law + income + C(state) + C(year)", rows)
        groups = {"groups": rows.state.factorize()[0]}
        return model.fit(cov_type="cluster", cov_kwds=groups, use_t=True).pvalues.law

    summary = form.frame_locator("#report").locator(".summary")
    expect(summary).to_contain_text(f"p = {p_value(frame):.3g}")
    assert form.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with form.expect_download() as download:
        form.click("text=Save rows.csv")
    listed = csv.DictReader(download.value.path().read_text("utf-8").splitlines())
    assert p_value(frame[~frame.code.isin([row["code"] for row in listed])]) >= 0.05


def test_a_text_can_be_declared_missing(form):
    form.click("#format summary")
    form.fill("#missing_values", "state 1, state 2")
    form.select_option("#missing", "drop")
    expect(form.locator("#reading")).to_contain_text("Rows: 100.")


def test_a_guarantee_of_counts_with_an_exposure(form):
    form.fill("#label", "crimes")
    form.keyboard.press("Tab")
    give(form, "people", "exposure_column")
    give(form, "state", EFFECTS)
    form.select_option("#kind", "guarantee")
    form.select_option("#contamination", "outcome")
    form.select_option("#cov_type", "HC0")
    form.fill("#high", "30")
    form.fill("#rows", "1")
    form.select_option("#effort", "quick")
    request = json.loads(form.evaluate(SENT))
    assert request["contamination"] == {"type": "outcome", "high": 30}
    assert (request["features"], request["cov_type"]) == (["law"], "HC0")
    assert request["model"] == {
        "loss": "poisson",
        "standardize": False,
        "fixed_effects": ["state", "year"],
    }
    form.click("#run")
    expect(form.frame_locator("#report").locator("main")).to_contain_text("Exposure: people")
    assert "scores.csv" not in form.inner_text("#downloads")
    with form.expect_download() as download:
        form.click("text=Save rows-coefficient-law.csv")
    assert "new_outcome" in download.value.path().read_text("utf-8")
