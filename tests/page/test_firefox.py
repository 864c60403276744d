"""The page in Firefox, from a file to its report."""

from marionette_driver import By, Wait
from marionette_driver.keys import Keys

from tests.page.browsers import PATIENCE_MS, firefox
from tests.page.proxy import Proxy
from tests.reports.tables import ID_COLUMN, LABEL, write_awkward_table


def test_from_a_file_to_its_report_behind_a_prefix(service_url, tmp_path):
    with Proxy(service_url, "/rows") as proxy, firefox(tmp_path) as browser:

        def find(selector):
            return browser.find_element(By.CSS_SELECTOR, selector)

        browser.navigate(proxy.url)
        find("#file").send_keys(str(write_awkward_table(tmp_path / "awkward.csv")))
        find("#columns:not([hidden]) summary").click()
        find(f'[aria-label="Role of {ID_COLUMN}"] [value=id_column]').click()
        find("#label").send_keys(LABEL)
        find("#kind [value=fit]").click()
        find("#run").send_keys(Keys.ENTER)
        frame = find("#outcome:not([hidden]) #report")
        Wait(browser, PATIENCE_MS / 1000).until(lambda _: frame.rect["height"] > 500)
        assert browser.execute_script("return document.activeElement.id") == "run"
        assert "#job_" in browser.get_url()
        browser.switch_to_frame(frame)
        assert f"60 rows, 2 features, label {LABEL}" in find("header").text
        assert find("figure svg").rect["width"] > 200
    assert proxy.strays == []
