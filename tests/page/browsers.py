"""Debian's browsers, which can find no host but this one."""

import shutil
from contextlib import contextmanager

import pytest
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect, sync_playwright

PHONE, LAPTOP = {"width": 375, "height": 700}, {"width": 1366, "height": 657}
PATIENCE_MS = 300_000
_CHROMIUM_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def _installed(*commands):
    path = next(filter(None, map(shutil.which, commands)), None)
    return path or pytest.skip(f"{commands[0]} is not installed")


@contextmanager
def chromium():
    path = _installed("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_CHROMIUM_OFFLINE)
        yield browser
        browser.close()


@contextmanager
def firefox(folder):
    """By Mozilla's own driver, since Playwright needs a Firefox that it has patched."""
    browser = Marionette(
        port=0,
        bin=_installed("firefox-esr", "firefox"),
        app="fxdesktop",
        headless=True,
        prefs=_FIREFOX_OFFLINE,
        workspace=str(folder),
        gecko_log=str(folder / "gecko.log"),
    )
    try:
        browser.start_session()
        browser.timeout.implicit = PATIENCE_MS / 1000
        yield browser
    finally:
        browser.cleanup()


@contextmanager
def opened(browser, viewport):
    """A page on which no script may fail, open a dialog or break the content policy."""
    page, trouble = browser.new_page(viewport=viewport), []
    page.set_default_timeout(PATIENCE_MS)
    expect.set_options(timeout=PATIENCE_MS)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", trouble.append)
    page.on("console", lambda line: "Security" in line.text and trouble.append(line.text))
    yield page
    page.close()
    assert trouble == []
