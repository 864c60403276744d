"""The page offers what the schemas have, shows refusals, and has the controls to mend them."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest
from playwright.sync_api import expect
from pydantic import TypeAdapter, ValidationError

from breakdown.api_schemas.contamination import CONTAMINATIONS
from breakdown.api_schemas.criteria import MetricName
from breakdown.api_schemas.datasets import FileOptions
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.models import NUMBER_LOSSES, LossName, Model
from tests.page.browsers import LAPTOP, opened

ROOT = Path(__file__).parents[2]
# Every combination of the first controls, and then each choice of the others in turn.
EVERY_REQUEST = """async () => {
  const { requestFor } = await import("./page/request.js");
  const { updateOffers } = await import("./page/offers.js");
  const { tables } = await import("./page/table.js");
  const form = document.getElementById("ask"), found = new Set();
  const choices = (id) => {
    const select = document.getElementById(id);
    const offered = select.matches(":disabled") ? [] : [...select.querySelectorAll(":enabled")];
    return offered.map((option) => () => ((option.selected = true), updateOffers(tables)));
  };
  const note = () => found.add(JSON.stringify(requestFor(tables, "name")));
  const walk = ([id, ...rest]) => {
    if (!id) return note();
    if (!choices(id).length) return walk(rest);
    for (const choose of choices(id)) choose(), walk(rest);
  };
  walk(["kind", "criterion", "loss", "kernel"]);
  walk(["kind", "contamination", "class_weight"]);
  walk(["kind", "standardize"]);
  walk(["kind", "criterion", "metric", "class_value", "limit"]);
  return [...found].map((text) => JSON.parse(text));
}"""
EACH_KIND = """async () => {
  const { requestFor } = await import("./page/request.js");
  const { updateOffers } = await import("./page/offers.js");
  const { tables } = await import("./page/table.js");
  return [...document.getElementById("kind").options].map((option) => {
    option.selected = true;
    updateOffers(tables);
    return [option.value, option.disabled, JSON.parse(JSON.stringify(requestFor(tables, "name")))];
  });
}"""
TAKEN = "import('./page/table.js').then((table) => table.tablesAreTaken())"
TYPED = {"C": "1", "tolerate": "2", "radius": "9", "gamma": "2"}


def table(classes=2, weight=1):
    rows = (f"{at * 7 % 11},{'ab'[at % 3 > 0]},{weight},c{at % classes}" for at in range(30))
    return "\n".join(["dose,site,w,y", *rows])


def sparse_table(classes=2):
    return "\n".join(f"{at % classes} {1 + at * 7 % 11}:1 {12 + at * 9}:2" for at in range(600))


@pytest.fixture
def form(browser, service_url):
    with opened(browser, LAPTOP) as page:
        page.goto(service_url)
        page.fill("#label", "y")
        page.press("#label", "Tab")
        yield page


def choose(form, training, test=None):
    """Whether the page takes the tables."""
    form.select_option("#kind", "breakdown")
    for control, text in {"#file": training, "#test": test}.items():
        file = {"name": "table.txt", "mimeType": "text/plain", "buffer": (text or "").encode()}
        form.set_input_files(control, [file] if text else [])
    if training.startswith("dose"):
        expect(form.get_by_label("Role of w")).to_be_attached()
        form.get_by_label("Role of w").select_option("weight_column", force=True)
    return form.evaluate(TAKEN)


def test_every_choice_makes_a_request_of_the_right_shape(form):
    assert choose(form, table(), table(classes=1))
    form.get_by_label("Role of site").select_option("group_columns", force=True)
    assert form.evaluate(TAKEN)
    form.select_option("#criterion", "prediction")
    form.fill("#cells input", "3")
    form.evaluate("typed => { for (id in typed) ask[id].value = typed[id] }", TYPED)
    requests, schema = [], TypeAdapter(JobRequest)
    for body in form.evaluate(EVERY_REQUEST):
        try:
            requests.append(schema.validate_python(body))
        except ValidationError as error:
            # Choices may not go together, but no field may be missing, unknown or ill-typed.
            assert {fault["type"] for fault in error.errors()} == {"value_error"}, body
    gates = [each for each in requests if each.kind == "breakdown"]
    assert len({each.kind for each in requests}) == 8
    assert {each.model.loss for each in gates} == {*get_args(LossName)} - {*NUMBER_LOSSES}
    assert {each.contamination.type for each in gates} == {*CONTAMINATIONS} - {"outcome"}
    metrics = {getattr(each.criterion, "metric", None) for each in gates}
    assert metrics == {None, *get_args(MetricName)}
    # A probit's test makes it a regression, which takes no test table.
    untested = {
        (each.model.loss, each.criterion.type) for each in gates if not each.test_dataset_id
    }
    assert untested == {("probit", "significance")}
    assert all(each.whole_table for each in requests if each.kind == "pab")


@pytest.mark.parametrize(
    "training",
    [table(), table(classes=3), table(weight=1.5), sparse_table()],
    ids=["two classes", "three classes", "fractional weights", "sparse"],
)
def test_a_question_is_greyed_just_if_its_job_is_refused(form, http, training):
    assert choose(form, training)
    form.fill("#C", "1")
    form.fill("#tolerate", "2")
    for kind, greyed, body in form.evaluate(EACH_KIND):
        answer = http.post("/v1/jobs", json=body)
        assert answer.status_code == (422 if greyed else 202), (kind, answer.text)
        if greyed:
            assert "Some questions are greyed" in form.inner_text("#reading")
        else:
            http.delete(f"/v1/jobs/{answer.json()['id']}").raise_for_status()


def test_a_refusal_stands_by_its_control_until_that_is_mended(form):
    assert choose(form, table())
    form.fill("#rho", "0.5")
    form.select_option("#loss", "sigmoid")
    expect(form.locator("#model").get_by_role("alert")).to_contain_text("Leave rho out")
    expect(form.locator("[aria-invalid=true]")).to_have_id("rho")
    form.click("#run")
    expect(form.locator("#running")).to_be_hidden()
    expect(form.get_by_role("alert")).to_be_in_viewport()
    assert "#job" not in form.url
    form.fill("#rho", "")
    expect(form.locator("[aria-invalid=true], .problem:visible")).to_have_count(0)


def test_a_sign_among_several_classes_asks_whose_it_is(form):
    assert choose(form, table(classes=3))
    form.select_option("#criterion", "sign")
    expect(form.locator("[aria-invalid=true]")).to_have_id("class_value")
    with form.expect_response("**/v1/checks") as checked:
        form.get_by_label("For the class").select_option("c1")
    assert checked.value.json()["request"]["criterion"]["class_value"] == "c1"


def test_a_table_that_takes_no_question_is_turned_down_at_once(form):
    assert not choose(form, sparse_table(classes=3))
    expect(form.locator("#table-problem")).to_contain_text("Set positive")
    assert form.get_by_label("Role of x3", exact=True).text_content() == "featureexclude"


def test_what_a_message_says_to_change_has_a_control_of_that_name(form):
    fields = {*FileOptions.model_fields, *BreakdownRequest.model_fields, *Model.model_fields}
    advice = re.compile(r"\b(?:[Ss]et|[Ll]ower|[Rr]aise|[Cc]heck|in|or|as|the) `(\w+)`")
    folders = (
        "breakdown/jobs",
        "breakdown/results",
        "breakdown/model",
        "breakdown/solvers",
        "service/tables",
    )
    named = {
        name
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for name in advice.findall(node.value)
    }
    choose(form, ",x,y\na,1,0\nb,2,1")
    controls = form.locator("label code, #roles option").all_text_contents()
    by_the_test_table = {"like", "test_dataset_id"}
    assert {"class_weight", "C", "rho"} < {*controls} and len(named & fields) > 15
    assert named & fields - by_the_test_table <= {*controls}
