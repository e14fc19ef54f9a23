import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.tab import Tab
from tests.needs import missing

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    names = (
        os.environ.get("TBTRACE_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        missing("Chromium, on PATH or named by TBTRACE_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS)


@pytest.fixture
def open_tab(browser):
    """Call with a server. No test may cause a script error or a request to another host."""
    tabs = []

    def start(server, state="", **options):
        context = browser.new_context(**{"viewport": {"width": 1300, "height": 800}, **options})
        tabs.append(Tab(context.new_page(), server, state))
        return tabs[-1]

    yield start
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
