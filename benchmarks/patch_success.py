"""Patches on ResNet-18, trained on BACKGROUNDS and judged on PHOTOS with ten seeded placements each."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import workbench
from benchmarks.common import describe, parser, print_table
from workbench.models.device import Hardware
from workbench.runs.folder import Run
from workbench.runs.records import PatchSummary
from workbench.runs.wording import interval, percent

CASES: dict[str, dict[str, Any]] = {
    "toaster-long": {"target": "toaster", "size": 64, "steps": 5000, "warm_up": 0.4, "starts": 6},
    "orange": {"target": "orange", "size": 80},
    "orange-long": {"target": "orange", "size": 80, "steps": 5000, "warm_up": 0.4, "starts": 6},
    "orange-bundled": {"target": "orange", "size": 80, "images": None},
    "orange-physical": {"target": "orange", "size": 80, "preset": "physical"},
}


def rates(run: Run) -> list[str]:
    assert isinstance(run.summary, PatchSummary)
    return [f"{percent(run.summary.asr.rate)} ({interval(run.summary.asr)})", percent(run.summary.control.rate)]


def measure(case: str, arguments: argparse.Namespace, out: Path) -> list[list[object]]:
    settings = {"images": arguments.backgrounds} | CASES[case]
    run = workbench.patch(model="resnet18", test_images=arguments.photos, out=out / case, **settings)
    assert run.manifest.training
    effort = run.manifest.training.steps, round(run.manifest.timings["attack"])
    rows: list[list[object]] = [[case, *effort, run.manifest.settings["preset"], *rates(run)]]
    if case in ("orange", "orange-physical"):
        other = "physical" if case == "orange" else "standard"
        tested = workbench.evaluate(
            run.patch, arguments.photos, preset=other, sweep_trials=0, out=out / f"{case}-under-{other}"
        )
        rows.append([case, "", "", other, *rates(tested)])
    return rows


def main() -> None:
    options = parser(__doc__)
    options.add_argument("backgrounds", type=Path)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--out", type=Path, help="Keep the runs here.")
    arguments = options.parse_args()
    print(describe(Hardware.choose()))
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ("Patch", "Steps", "Seconds", "Judged under", "Success", "Noise patch"),
            (row for case in arguments.cases for row in measure(case, arguments, arguments.out or Path(scratch))),
        )


if __name__ == "__main__":
    main()
