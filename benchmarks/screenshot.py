"""Draw the README's picture: the first tab, after its default run."""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.fake_camera import chromium
from benchmarks.serving import serving


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as runs,
        serving(env={"WORKBENCH_RUNS": runs}) as server,
        sync_playwright() as playwright,
    ):
        page = chromium(playwright).new_page(viewport={"width": 1366, "height": 900})
        page.goto(server.address)
        page.get_by_role("button", name="Run", exact=True).click()
        page.locator(".wb-headline").wait_for(timeout=600_000)
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "screenshot.jpg", quality=88)


if __name__ == "__main__":
    main()
