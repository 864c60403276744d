"""The page's file picker takes binary formats, and shows the weights that a file declares."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.page.browsers import LAPTOP, opened
from tests.tables.programs import spss
from tests.tables.test_formats import SAME

ROWS_TAKEN = """async () => {
  const { tables, tablesAreTaken } = await import("./page/table.js");
  return (await tablesAreTaken()) && [tables.training.n_rows, tables.test.n_rows];
}"""


@pytest.fixture
def page(browser, service_url):
    with opened(browser, LAPTOP) as page:
        page.goto(service_url)
        page.fill("#label", "y")
        page.press("#label", "Tab")
        page.select_option("#kind", "breakdown")
        yield page


def pick(page, content):
    for control in ("#file", "#test"):
        file = {"name": "table", "mimeType": "application/octet-stream", "buffer": content}
        page.set_input_files(control, [file])
    return page.evaluate(ROWS_TAKEN)


def test_binary_formats_are_taken(page):
    for name in ("xls", "sas7bdat", "zip from macOS"):
        assert pick(page, SAME[name]) == [5, 5]


def test_a_file_s_own_counts_are_shown_and_can_be_turned_off(page):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "n": [5, 6, 7, 8], "y": [0, 1, 0, 1]})
    assert pick(page, spss(frame, 2)) == [26, 26]
    role = page.get_by_label("Role of n", exact=True)
    expect(role).to_contain_text("count_column, as the file says")
    role.select_option("exclude", force=True)
    assert page.evaluate(ROWS_TAKEN) == [4, 4]
