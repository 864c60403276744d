"""The page offers nothing that is refused, and all that messages tell its user to change."""

import ast
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from breakdown.api_schemas.datasets import FileOptions
from breakdown.api_schemas.kinds.breakdown import BreakdownRequest
from breakdown.api_schemas.models import Model
from breakdown.data.identity import Provenance
from breakdown.results.admission import Described, admitted
from breakdown.service.audit.plan import parse_request
from tests.page.browsers import LAPTOP, opened

ROOT = Path(__file__).parents[2]
# Every combination of the first controls, and then each choice of the others in turn.
EVERY_REQUEST = """async () => {
  const { requestFor } = await import("./page/request.js");
  const { tables } = await import("./page/table.js");
  const form = document.getElementById("ask"), found = new Set();
  const choices = (id) => {
    const select = document.getElementById(id);
    const offered = select.matches(":disabled") ? [] : [...select.querySelectorAll(":enabled")];
    return offered.map((option) => () => ((option.selected = true), form.onchange()));
  };
  const lacksClass = () => form.class_value.matches(":invalid");
  const note = () => lacksClass() || found.add(JSON.stringify(requestFor(tables, "name")));
  const walk = ([id, ...rest]) => {
    if (!id) return note();
    if (!choices(id).length) return walk(rest);
    for (const choose of choices(id)) choose(), walk(rest);
  };
  walk(["kind", "criterion", "loss", "kernel"]);
  form.rho.value = "";
  walk(["kind", "loss"]);
  walk(["kind", "contamination", "class_weight"]);
  walk(["kind", "standardize"]);
  walk(["kind", "criterion", "metric", "class_value", "limit"]);
  return [...found].map((text) => JSON.parse(text));
}"""
TYPED = {"C": "1", "tolerate": "2", "rho": "0.5", "l1_ratio": "0.5", "radius": "9", "gamma": "2"}


def table(classes=2, weight=1):
    rows = (f"{at * 7 % 11},{'ab'[at % 3 > 0]},{weight},c{at % classes}" for at in range(30))
    return "\n".join(["dose,site,w,y", *rows])


def sparse_table(classes=2):
    return "\n".join(f"{at % classes} {1 + at * 7 % 11}:1 {12 + at * 9}:2" for at in range(600))


@pytest.fixture(scope="module")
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
    return form.evaluate("import('./page/table.js').then((table) => table.tablesAreTaken())")


@pytest.mark.parametrize(
    ("training", "test", "kinds"),
    [
        (table(), table(classes=1), 8),
        (table(classes=3), table(), 5),
        (table(weight=1.5), None, 8),
        (sparse_table(), None, 3),
    ],
    ids=["two classes", "three classes", "fractional weights", "sparse"],
)
def test_no_choice_is_refused(form, client, training, test, kinds):
    def described(dataset_id):
        answer = client.request("GET", f"/v1/datasets/{dataset_id}/provenance")
        return Described(client.dataset(dataset_id), Provenance(**answer.json()).encoding)

    assert choose(form, training, test)
    if training.startswith("dose"):
        form.select_option("#criterion", "prediction")
        form.fill("#cells input", "3")
    form.evaluate("typed => { for (id in typed) ask[id].value = typed[id] }", TYPED)
    form.evaluate("ask.fit_intercept.checked = false")

    bodies, fields = form.evaluate(EVERY_REQUEST), ("dataset_id", "test_dataset_id")
    ids = {body.get(field) for body in bodies for field in fields}
    tables = {each: each and described(each) for each in ids}
    for body in bodies:
        admitted(parse_request(body), *(tables[body.get(field)] for field in fields))
    assert len(bodies) > 50 and len({body["kind"] for body in bodies}) == kinds
    assert all(body["whole_table"] for body in bodies if body["kind"] == "pab")
    assert any("test_dataset_id" in body for body in bodies) == (test is not None)


def test_a_table_that_takes_no_question_is_turned_down_at_once(form):
    assert not choose(form, sparse_table(classes=3))
    expect(form.locator("#table-problem")).to_contain_text("Set `positive`")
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
