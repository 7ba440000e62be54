"""A run as HTML: `report.html`, and the same parts for the page. Every value is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from workbench.images import preview_bytes, read_image
from workbench.judge.verdicts import ClassifierVerdict, Verdict
from workbench.runs import wording
from workbench.runs.figures import Figure, attention_figure, perturbation_figures
from workbench.runs.folder import Run
from workbench.runs.records import ImageRecord
from workbench.runs.reproduce import snippet

IMAGES_IN_DETAIL = 4
STYLE = files(__package__).joinpath("templates/parts.css").read_text(encoding="utf-8")


def jpeg_url(picture: Image.Image | bytes) -> str:
    jpeg = picture if isinstance(picture, bytes) else preview_bytes(picture)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def environment(package: str) -> Environment:
    templates = Environment(
        loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {
        "percent": wording.percent,
        "interval": wording.interval,
        "duration": wording.duration,
        "task_name": wording.task_name,
        "jpeg_url": jpeg_url,
    }
    templates.globals["wording"] = wording
    return templates


_TEMPLATES = environment("workbench.runs")
parts: Any = _TEMPLATES.get_template("parts.html").module
"""The macros of `parts.html`, as functions."""


@dataclass(frozen=True)
class Exhibit:
    """One judged image, with everything there is to show about it."""

    record: ImageRecord
    verdict: Verdict
    pair: list[Figure]
    perturbation: list[Figure]
    attention: list[Figure]


def exhibit(run: Run, record: ImageRecord) -> Exhibit:
    verdict = record.verdict
    assert verdict is not None
    clean, adversarial = read_image(run.clean(record.stem)), read_image(run.adversarial(record.stem))
    attention = []
    if isinstance(verdict, ClassifierVerdict):
        attention = [
            attention_figure(clean, verdict.clean, verdict.window, "Clean"),
            attention_figure(adversarial, verdict.adversarial, verdict.window, "Adversarial"),
        ]
    return Exhibit(
        record,
        verdict,
        [Figure(clean, "Clean", ""), Figure(adversarial, "Adversarial", "A lossy preview; use the PNG.")],
        perturbation_figures(clean, adversarial),
        [figure for figure in attention if figure],
    )


def report_html(run: Run, records: Sequence[ImageRecord]) -> str:
    exhibits = [exhibit(run, record) for record in records[:IMAGES_IN_DETAIL] if record.verdict]
    code = None
    if exhibits:
        code = snippet(run.manifest, exhibits[0].verdict, f"adversarial/{exhibits[0].record.stem}.png")
    return _TEMPLATES.get_template("report.html").render(
        manifest=run.manifest, records=records, exhibits=exhibits, snippet=code, style=STYLE
    )
