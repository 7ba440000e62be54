"""A real server and a real Chromium."""

import os

import pytest
from playwright.sync_api import Error, expect, sync_playwright
from support import CAT

from benchmarks.fake_camera import camera_flags, chromium
from benchmarks.serving import serving
from workbench.images import read_image
from workbench.patches import read_patch
from workbench.placement import Placement, paste

from .steps import switch

expect.set_options(timeout=30_000)


def film():
    """Two seconds of a cat, and two with a patch held before it. Its left edge is red, which a mirror would move."""
    cat, patch = read_image(CAT).resize((640, 480)), read_patch("orange").image
    cat.paste("red", (0, 0, 40, 480))
    return [cat] * 60 + [paste(patch, cat, Placement(260, 20, 0.4, 0.6).pose(patch.size, cat.size))] * 60


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def browser(playwright, tmp_path_factory):
    try:
        browser = chromium(playwright, *camera_flags(film(), tmp_path_factory.mktemp("camera") / "camera.y4m"))
    except Error as error:
        reason = f"No Chromium on PATH, and none from `playwright install chromium`: {error.message[:80]}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    yield browser
    browser.close()


@pytest.fixture(scope="package")
def server(browser):
    with serving() as server:
        yield server


@pytest.fixture
def visit(browser, server):
    """Open a tab of the page as a new visitor. No page may raise an error or ask anything of another host."""
    contexts, problems = [], []

    def open_tab(kind, camera=True, browser=browser, server=server):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 768}, permissions=["camera"] * camera))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.message))
        own = (server.address, "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(server.address)
        return switch(page, kind)

    yield open_tab
    for context in contexts:
        context.close()
    assert problems == []
