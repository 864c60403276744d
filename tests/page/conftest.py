import pytest

from tests.page.browsers import PHONE, chromium, opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with opened(browser, PHONE) as page:
        yield page
