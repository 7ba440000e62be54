"""Frames a second, and the time from capture to chart, in the Webcam tab. The browser shares the server's cores."""

import argparse
import re
import statistics
import tempfile
from itertools import islice
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.common import describe, print_table
from benchmarks.fake_camera import camera_flags, chromium
from benchmarks.serving import serving
from workbench.models.device import Hardware
from workbench.videos import read_video

# The clock stops once the browser has painted the chart.
LISTEN = """document.addEventListener("workbench-frame", ({ detail }) => {
  const shown = performance.now();
  requestAnimationFrame(() => setTimeout(() => window.delays?.push(detail.delay + performance.now() - shown)));
})"""


def measure(name: str, pages: list[Page], seconds: float) -> list[object]:
    pages[0].wait_for_timeout(2000)
    for page in pages:
        page.evaluate("window.delays = []")
    pages[0].wait_for_timeout(1000 * seconds)
    delays = [page.evaluate("window.delays") for page in pages]
    pooled = [delay for own in delays for delay in own]
    rates = " and ".join(f"{len(own) / seconds:.1f}" for own in delays)
    return [name, rates, round(statistics.median(pooled)), round(statistics.quantiles(pooled, n=20)[-1])]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("video", type=Path, help="What the camera shows.")
    options.add_argument("--seconds", type=float, default=20)
    arguments = options.parse_args()
    print(describe(Hardware.choose()))
    with read_video(arguments.video) as video:
        frames = [frame.image.resize((640, 480)) for frame in islice(video.frames, 90)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(env={"WORKBENCH_RUNS": scratch}) as server,
        sync_playwright() as playwright,
    ):
        browser = chromium(playwright, *camera_flags(frames, Path(scratch) / "camera.y4m"))

        def visit(tab: str) -> Page:
            page = browser.new_page(viewport={"width": 1366, "height": 768}, permissions=["camera"])
            page.goto(server.address)
            page.get_by_role("tab", name=tab).click()
            if tab == "Webcam":
                page.evaluate(LISTEN)
                page.get_by_text("Start the camera").click()
                page.get_by_text("frames/s").wait_for(timeout=300_000)
            return page

        pages = [visit("Webcam")]
        rows = [measure("Virtual patch", pages, arguments.seconds)]
        pages[0].get_by_text("Printed patch", exact=True).click()
        rows.append(measure("Printed patch", pages, arguments.seconds))
        pages.append(visit("Webcam"))
        pages[1].get_by_text("Printed patch", exact=True).click()
        rows.append(measure("Two visitors", pages, arguments.seconds))
        training = visit("Patch")
        training.get_by_role("button", name="Train", exact=True).click()
        training.get_by_text(re.compile(r"Step \d")).wait_for(timeout=300_000)
        rows.append(measure("Two visitors, while a patch trains", pages, arguments.seconds))
        print_table(("Case", "Frames a second", "Median delay, ms", "95th percentile"), rows)


if __name__ == "__main__":
    main()
