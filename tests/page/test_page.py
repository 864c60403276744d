"""The page at `/`, in Chromium."""

import json
import re

import polars as pl
from playwright.sync_api import expect

from breakdown.service.private import private_service
from breakdown.service.tables.work import wdbc
from tests.page.browsers import LAPTOP
from tests.page.proxy import Proxy
from tests.reports.tables import ID_COLUMN, LABEL, MARKUP, write_awkward_table

PREFIX = "/tools/rows"
PATIENTS = pl.DataFrame(
    {"número": range(1000, 1040), "größe": [at * 7 % 11 for at in range(40)], "y": [0, 1] * 20}
)


def saved(page, name):
    with page.expect_download() as download:
        page.click(f"text=Save {name}")
    return download.value.path().read_text(encoding="utf-8")


def test_behind_a_prefix_with_a_key_and_markup_in_the_names(page, tmp_path):
    asked, report = [], page.frame_locator("#report")
    page.on("request", lambda request: asked.append(request.url))
    settings = {"workers": 1, "api_keys": "s3cret", "root_path": PREFIX}
    with private_service(ready=False, **settings) as url, Proxy(url, PREFIX) as proxy:
        page.set_viewport_size(LAPTOP)
        page.goto(proxy.url)
        page.fill("#key", "wrong")
        page.click("text=Use this key")
        expect(page.locator("#unlock").get_by_role("alert")).to_contain_text("key is wrong")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        page.fill("#key", "s3cret")
        page.click("text=Use this key")
        expect(page.locator("#unlock")).to_be_hidden()

        page.set_viewport_size({"width": 320, "height": 600})
        page.set_input_files("#file", write_awkward_table(tmp_path / "awkward.csv"))
        page.get_by_label("Label column").fill(LABEL)
        page.select_option("#effort", "quick")
        page.click("#run")
        expect(page.get_by_role("alert")).to_contain_text(ID_COLUMN)
        expect(page.get_by_role("alert")).to_be_in_viewport()
        page.get_by_label(f"Role of {ID_COLUMN}").select_option("id_column")
        page.press("#run", "Enter")

        expect(report.locator(".summary")).to_contain_text("flipped label")
        expect(page.locator("#run")).to_be_focused()
        expect(report.locator(".rows li").first).to_contain_text("<s>r")
        expect(report.locator("svg text", has_text=MARKUP[:8])).to_have_count(1)
        assert report.locator("img, b, i, u, s").count() == page.locator("img, b, u").count() == 0
        for frame in page.frames:
            assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")
        job = json.loads(saved(page, "job.json"))
        assert len(saved(page, "rows.csv").splitlines()) == 1 + job["result"]["rows_upper"]
        assert saved(page, "witness.csv").startswith(MARKUP)

        assert page.url == f"{proxy.url}#{job['id']}"
        page.reload()
        expect(report.locator(".summary")).to_have_text(job["result"]["summary"])
        expect(page.locator("#jobs li")).to_contain_text(["awkward.csv · breakdown · logistic"])
    assert proxy.strays == []
    assert all(each.startswith((proxy.url, "blob:", "data:")) for each in asked)


def test_a_gate_a_guarantee_and_a_long_job_that_outlasts_the_network(page, service_url):
    report = page.frame_locator("#report")
    with Proxy(service_url, PREFIX) as proxy:
        page.goto(proxy.url)
        page.check("#sample")
        page.select_option("#contamination", "arbitrary")
        page.fill("#tolerate", "2")
        page.fill("#regularization", "0.01")
        page.click("#run")
        expect(report.locator(".verdict")).to_contain_text("Fail. The model must survive 11 ")
        newest = page.locator("#jobs .status").first
        expect(newest).to_have_text("fail")

        page.select_option("#contamination", "drop")
        page.select_option("#effort", "quick")
        page.fill("#C", "0.002")
        page.select_option("#kind", "guarantee")
        page.click("#run")
        expect(report.locator("h1")).to_contain_text("4 dropped rows can do: logistic, C = 0.002")
        assert len(saved(page, "scores.csv").splitlines()) == 1 + 569

        page.fill("#regularization", "0.01")
        page.select_option("#kind", "loss_design")
        page.select_option("#kernel", "gaussian")
        page.select_option("#effort", "thorough")
        page.click("#run")
        expect(page.locator("#cancel")).to_be_visible()
        proxy.cut = True
        expect(page.locator("#stage")).to_contain_text("Trying again")
        assert page.is_visible("#progress") and page.is_visible("#cancel")
        proxy.cut = False
        expect(page.locator("#stage")).not_to_contain_text("Trying again")
        page.press("#cancel", "Enter")
        expect(page.get_by_role("alert")).to_contain_text("canceled")
        expect(page.locator("#run")).to_be_focused()
        expect(newest).to_have_text("canceled")


def test_any_column_of_any_file_can_be_given_a_role(page, service_url, tmp_path):
    PATIENTS.write_excel(tmp_path / "book.xlsx")
    PATIENTS.write_parquet(tmp_path / "table.parquet")
    (tmp_path / "excel.csv").write_text(PATIENTS.write_csv(separator=";"), encoding="cp1252")
    (tmp_path / "titled.csv").write_text(f"Ward 3, May\n\n{PATIENTS.write_csv()}", encoding="utf-8")
    page.goto(service_url)
    page.fill("#label", "y")
    for path in sorted(tmp_path.iterdir()):
        page.set_input_files("#file", path)
        if path.name == "excel.csv":
            expect(page.get_by_role("alert")).to_contain_text("not 'utf-8' text at line 1")
            expect(page.locator("#encoding[aria-invalid=true]")).to_be_visible()
            page.fill("#encoding", "cp1252")
            page.press("#encoding", "Tab")
        expect(page.locator("#reading")).to_contain_text("Features: 2.")
        page.locator("#columns").evaluate("panel => panel.open = true")
        page.get_by_label("Role of número").select_option("id_column")
        expect(page.locator("#reading")).to_contain_text("Rows: 40. Features: 1.")
        assert page.locator("#feature option").all_text_contents() == ["größe"]


def test_older_jobs_and_their_batch_can_be_reached(page, service_url, client):
    dataset = client.upload(PATIENTS.drop("número"), label="y")
    fit = {"kind": "fit", "dataset_id": dataset.id, "model": {"loss": "square"}}
    batch = client.submit_batch([fit | {"name": f"variant {at}"} for at in range(16)])
    page.goto(service_url)
    expect(page.locator("#jobs .status")).to_have_text(["done"] * 15)
    page.click("#older")
    oldest = page.locator("#jobs li", has_text="variant 0")
    expect(oldest.locator("a").first).to_have_attribute("href", f"#{batch.job_ids[0]}")
    oldest.get_by_text("its batch").click()
    expect(page.frame_locator("#report").locator("tbody tr")).to_have_count(16)
    assert re.findall(r"variant (\d+)", saved(page, "results.csv")) == [*map(str, range(16))]


def test_a_gate_asks_for_its_penalty_and_class_and_says_what_gets_a_proof(page, service_url):
    report, invalid = page.frame_locator("#report"), page.locator("#ask [aria-invalid=true]")
    page.goto(service_url)
    names, rows = wdbc()
    table = pl.DataFrame(rows, names, orient="row").write_csv().encode()
    page.set_input_files("#file", {"name": "wdbc.csv", "mimeType": "text/csv", "buffer": table})
    page.fill("#label", "diagnosis")
    page.press("#label", "Tab")
    expect(page.locator("#reading")).to_contain_text("Rows: 569")
    expect(invalid).to_have_count(0)
    page.select_option("#effort", "quick")
    page.select_option("#contamination", "drop")
    page.fill("#tolerate", "0.2")
    expect(page.locator("#no-harm")).to_be_visible()
    expect(page.locator("#model-problem")).to_contain_text("penalty decides")
    assert invalid.evaluate_all("all => all.map(({ id }) => id)") == ["regularization", "C"]
    page.fill("#C", "0.01")
    page.select_option("#criterion", "metric")
    page.select_option("#metric", "recall")
    expect(page.locator("#question-problem")).to_contain_text("whose recall")
    expect(invalid).to_have_id("class_value")
    page.select_option("#class_value", "B")

    expect(page.locator("#scaling-note")).to_contain_text("A proof allows for it")
    page.click("#run")
    expect(report.locator(".verdict")).to_contain_text("Pass")
    expect(report.locator("body")).to_contain_text("works out the scaling of the columns again")
    page.select_option("#standardize", "fixed")
    page.click("#run")
    expect(report.locator("body")).to_contain_text("fixes each feature's centre and scale")
    expect(report.locator(".verdict")).to_contain_text("Pass")
    assert "recall of 'B' on the training rows" in report.locator(".verdict").inner_text()
    assert len(json.loads(saved(page, "job.json"))["result"]["model"]["standardize"]["scale"]) == 30
