"""A real server and a real Chromium."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import Error, expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    on_path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=on_path, args=QUIET)
        except Error as error:
            if on_path:
                raise
            reason = f"No Chromium on PATH, and none from `playwright install chromium`: {error.message[:80]}"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def server(browser):
    with subprocess.Popen(
        [sys.executable, Path(__file__).parents[2] / "app.py"], stdout=subprocess.PIPE, text=True
    ) as app:
        address = re.search(r"http://\S+", app.stdout.readline())
        assert address, "the server did not start"
        process = psutil.Process(app.pid)
        yield SimpleNamespace(address=address[0], process=process)
        for member in (*process.children(), process):
            member.kill()


@pytest.fixture
def visit(browser, server):
    """Open a tab of the page as a new visitor. No page may raise an error or ask anything of another host."""
    contexts, problems = [], []

    def open_tab(kind):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 768}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.message))
        own = (server.address, "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(server.address)
        page.get_by_role("tab", name=kind).click()
        return page.locator(f"#{kind.lower()}-tab")

    yield open_tab
    for context in contexts:
        context.close()
    assert problems == []
