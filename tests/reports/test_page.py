"""The page at `/`, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from service.private import private_service
from tests.reports.tables import ID_COLUMN, LABEL, MARKUP

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 300_000


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, trouble = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", trouble.append)
        page.on("console", lambda line: "Security Policy" in line.text and trouble.append(line))
        yield page
        browser.close()
    assert trouble == []


def test_from_upload_to_report_with_a_key_and_markup_in_the_names(page, awkward_csv):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with private_service(workers=1, api_keys="s3cret", ready=False) as url:
        page.goto(url)
        page.fill("#key", "wrong")
        page.click("text=Use this key")
        expect(page.get_by_role("alert")).to_contain_text("Enter a key")
        page.fill("#key", "s3cret")
        page.click("text=Use this key")
        expect(page.locator("#unlock")).to_be_hidden()

        page.set_input_files("#file", awkward_csv)
        page.get_by_label("Label column").fill(LABEL)
        page.select_option("#effort", "quick")
        page.click("#run")
        expect(page.get_by_role("alert")).to_contain_text(ID_COLUMN)
        page.get_by_label(f"Role of {ID_COLUMN}").select_option("id_column")
        page.click("#run")

        report = page.frame_locator("#report")
        expect(report.locator(".summary")).to_contain_text("flipped label")
        expect(report.locator(".rows li").first).to_contain_text("<s>r")
        expect(report.locator("svg text", has_text=MARKUP[:20])).to_have_count(1)
        assert report.locator("img, b, i, u, s").count() == page.locator("img, b, u").count() == 0
        for frame in page.frames:
            assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")
        with page.expect_download() as download:
            page.click("text=Save witness.csv")
        assert download.value.path().read_text(encoding="utf-8").startswith(MARKUP)

        page.reload()
        expect(page.locator("#jobs li")).to_contain_text(["awkward.csv · breakdown · logistic"])
        page.click("text=Open report")
        expect(report.locator(".summary")).to_be_visible()
    assert all(address.removeprefix("blob:").startswith((url, "data:")) for address in asked)


def test_the_sample_is_gated_and_a_long_job_can_be_canceled(page, service_url):
    page.goto(service_url)
    page.check("#sample")
    page.select_option("#contamination", "arbitrary")
    page.fill("#tolerate", "2")
    page.click("#run")
    verdict = page.frame_locator("#report").locator(".verdict")
    expect(verdict).to_contain_text("Fail. The model must survive 11 ")

    page.select_option("#kind", "loss_design")
    page.select_option("#kernel", "gaussian")
    page.select_option("#effort", "thorough")
    page.click("#run")
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.click("#cancel")
    expect(page.get_by_role("alert")).to_contain_text("canceled")
