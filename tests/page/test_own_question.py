"""Asking on the page about one's own metric, threshold and suspect rows."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from tests.page.test_estimators import SENT
from tests.shared_data import shared_file

ROLES = {
    "Embarked": "group_columns exclude",
    "Sex": "group_columns",
    **dict.fromkeys(["Name", "Ticket", "Cabin"], "exclude"),
    "PassengerId": "id_column",
}


@pytest.fixture
def form(page, service_url):
    page.goto(service_url)
    page.set_input_files("#file", shared_file("titanic"))
    page.click("#columns summary")
    for column, role in ROLES.items():
        page.get_by_label(f"Role of {column}", exact=True).select_option(role)
    page.select_option("#missing", "impute")
    page.fill("#label", "Survived")
    page.keyboard.press("Tab")
    expect(page.locator("#reading")).to_contain_text("Rows: 891")
    page.fill("#C", "1")
    return page


def sent(form):
    return json.loads(form.evaluate(SENT))


def test_one_port_is_suspect_and_auc_and_precision_are_proved(form):
    form.select_option("#kind", "guarantee")
    form.fill("#rows", "8")
    form.click("#metrics summary")
    form.uncheck("#balanced_accuracy")
    form.uncheck("#recall")
    form.check("#roc_auc")
    form.check("#precision")
    form.fill("#threshold", "0.3")
    form.click("#suspects summary")
    form.select_option("#suspect-column", "Embarked")
    form.fill("#suspect-values", "X")
    expect(form.locator("#question-problem")).to_contain_text("'X'")
    expect(form.locator("[aria-invalid=true]")).to_have_id("suspect-values")
    form.fill("#suspect-values", "C")
    form.fill("#draws", "5")
    form.select_option("#effort", "quick")
    form.click("#run")

    summary = form.frame_locator("#report").locator(".summary")
    expect(summary).to_contain_text("all of them where 'Embarked' is 'C'")
    floor, clean = re.search(
        r"AUC stays at or above (\S+) \(clean (\S+)\)", summary.inner_text()
    ).groups()
    assert "accuracy" not in summary.inner_text()
    assert 0.5 < float(floor) < float(clean)
    assert "precision of '1' at a threshold of 0.3 stays at or above" in summary.inner_text()
    assert form.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with form.expect_download() as download:
        form.click("text=Save rows-roc_auc.csv")
    listed = [*csv.DictReader(download.value.path().read_text("utf-8").splitlines())]
    passengers = [*csv.DictReader(shared_file("titanic").read_text("utf-8").splitlines())]
    assert {passengers[int(row["row_index"])]["Embarked"] for row in listed} == {"C"}


def test_each_metric_gets_its_own_kind_of_limit(form, http):
    form.select_option("#criterion", "metric")
    wanted = {
        "f1": ("max_drop", "5", {"max_drop": 0.05}),
        "roc_auc": ("at_least", "0.75", {"at_least": 0.75}),
        "log_loss": ("at_most", "1.5", {"at_most": 1.5}),
        "selection_gap": ("max_rise", "2", {"max_rise": 0.02}),
    }
    for metric, (limit, typed, fields) in wanted.items():
        form.select_option("#metric", metric)
        form.select_option("#limit", limit)
        form.fill(f"#{limit}", typed)
        request = sent(form)
        assert fields.items() <= request["criterion"].items()
        assert form.is_visible("#by") == (metric == "selection_gap")
        assert http.post("/v1/checks", json=request).status_code == 200


def test_suspects_are_sent_only_where_they_apply(form, http):
    form.click("#suspects summary")
    form.select_option("#suspect-by", "Embarked")
    form.select_option("#suspect-from_class", "1")
    assert sent(form)["contamination"] == {
        "type": "label_flip",
        "by": "Embarked",
        "from_class": "1",
    }
    expect(form.locator("label:has(#tolerate)")).to_contain_text("% of groups")
    form.select_option("#contamination", "insert")
    assert sent(form)["contamination"] == {"type": "insert", "within": "range"}
    assert form.is_hidden("#suspects")
    form.select_option("#kind", "pab")
    assert sent(form)["perturbation"]["by"] == "Embarked"
    assert http.post("/v1/checks", json=sent(form)).status_code == 200
