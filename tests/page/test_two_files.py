"""Each file is read by its own options, and what the page says of it names it."""

import json

import pytest
from playwright.sync_api import expect

from breakdown.service.tables.work import wdbc
from tests.page.test_estimators import SENT

ROWS = [f"{at * 7 % 13},{'ab'[at % 2]}" for at in range(20)]
TABLE = "\n".join(["größe,state", *ROWS])


@pytest.fixture
def form(page, service_url):
    page.goto(service_url)
    return page


def choose(form, control, name, text, encoding="utf-8"):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode(encoding)}
    form.set_input_files(control, file)


def enter(form, control, text):
    form.fill(control, text)
    form.press(control, "Tab")


def test_a_test_table_has_its_own_encoding_and_is_confirmed(form):
    choose(form, "#file", "train.csv", TABLE)
    enter(form, "#label", "state")
    choose(form, "#test", "excel.csv", "größe,state\n1,a\n,b\n3,b", "cp1252")
    problem, invalid = form.locator("#test-problem"), form.locator("[aria-invalid=true]:visible")
    expect(problem).to_contain_text("excel.csv: The file is not 'utf-8' text")
    expect(invalid).to_have_id("test-encoding")
    assert "`" not in problem.inner_text()
    enter(form, "#test-encoding", "cp1252")
    expect(invalid).to_have_id("test-missing")
    form.select_option("#test-missing", "drop")
    expect(form.locator("#test-reading")).to_contain_text(
        "excel.csv was read. Rows: 2. Dropped: 1."
    )
    choose(form, "#test", "copy.csv", TABLE)
    expect(form.locator("#test-reading")).to_contain_text("the training table's own rows")


def test_what_was_said_of_one_file_is_not_assumed_of_the_next(form):
    choose(form, "#file", "first.csv", TABLE)
    enter(form, "#label", "state")
    enter(form, "#positive", "a")
    expect(form.locator("#reading")).to_contain_text("Positive class: a.")
    choose(form, "#file", "second.csv", TABLE)
    expect(form.locator("#reading")).to_contain_text("Positive class: b.")
    choose(form, "#file", "third.csv", TABLE.replace("state", "ward"))
    expect(form.locator("#label")).to_have_value("")
    expect(form.locator(".problem:visible")).to_have_count(0)


def test_the_controls_that_errors_name_are_there_with_the_sample_and_a_p_value(form):
    form.check("#sample")
    names, rows = wdbc()
    lines = [names, rows[0], ["", *rows[1][1:]]]
    choose(form, "#test", "gaps.csv", "\n".join(",".join(map(str, line)) for line in lines))
    expect(form.locator("[aria-invalid=true]:visible")).to_have_id("test-missing")
    form.click("#no-test")
    form.select_option("#criterion", "significance")
    assert json.loads(form.evaluate(SENT))["model"]["regularization"] == 0
    form.fill("#regularization", "0.1")
    expect(form.locator("#model-problem")).to_contain_text("or use the sign criterion")
    expect(form.locator("#regularization[aria-invalid=true]")).to_be_visible()


def test_guarantees_in_rows_and_in_percent_are_told_apart(form):
    choose(form, "#file", "apart.csv", TABLE)
    enter(form, "#label", "state")
    form.select_option("#kind", "guarantee")
    form.select_option("#effort", "quick")
    for control, text in {"#C": "1", "#draws": "0", "#rows": "0"}.items():
        form.fill(control, text)
    form.click("#run")
    expect(form.locator("#downloads")).to_contain_text("scores.csv")
    assert "rows.csv" not in form.inner_text("#downloads")
    form.fill("#fraction", "10")
    choose(form, "#test", "later.csv", "größe,state\n1,a\n3,b")
    form.click("#run")
    expect(form.frame_locator("#report").locator("h1")).to_contain_text("What 2 flipped labels")
    second, first = form.locator("#jobs li", has_text="apart.csv").all_inner_texts()
    assert "10% of rows bad" in second and "test table later.csv" in second
    assert "0 bad rows" in first and "test table" not in first
