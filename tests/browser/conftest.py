import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.tab import Tab
from tests.browser.timeline_runs import start_timeline_server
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


def find_chromium():
    names = (
        os.environ.get("TBTRACE_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        missing("Chromium, on PATH or named by TBTRACE_CHROMIUM")
    return program


@pytest.fixture(scope="package")
def browser():
    program = find_chromium()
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


@pytest.fixture(scope="module")
def module_tab(browser, server):
    context = browser.new_context(viewport={"width": 1300, "height": 900})
    yield Tab(context.new_page(), server)
    context.close()


@pytest.fixture
def restart_tab(module_tab):
    """Like `open_tab` on the module's `server`, and quicker. Call with the URL's state."""
    module_tab.faults.clear()
    yield module_tab.restart
    assert module_tab.faults == []


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The runs of timeline_runs.py, for a module that has no `server` of its own."""
    started = start_timeline_server(tmp_path_factory.mktemp("timeline-runs"))
    yield started
    started.stop()
