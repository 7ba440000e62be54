"""The templates that the report and the page share. Every value is escaped."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from workbench.images import preview_bytes
from workbench.runs import wording

STYLE = files(__package__).joinpath("templates/parts.css").read_text(encoding="utf-8")


class Figure(NamedTuple):
    image: Image.Image | bytes
    title: str
    caption: str = ""


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64," + base64.b64encode(content).decode()


def jpeg_url(picture: Image.Image | bytes) -> str:
    return data_url(picture if isinstance(picture, bytes) else preview_bytes(picture), "jpeg")


def polyline(points: Sequence[tuple[float, float]], steps: tuple[float, float], low: float, high: float) -> str:
    """Points for an SVG that is 100 wide and 100 high."""
    span, rise = (steps[1] - steps[0]) or 1, (high - low) or 1
    return " ".join(f"{100 * (x - steps[0]) / span:.2f},{100 * (high - y) / rise:.2f}" for x, y in points)


def environment(*packages: str) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "workbench.runs")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": wording.percent,
        "interval": wording.interval,
        "duration": wording.duration,
        "task_name": wording.task_name,
        "jpeg_url": jpeg_url,
        "data_url": data_url,
        "column": lambda rows, index: [(row[0], row[index]) for row in rows],
    }
    templates.globals |= {"wording": wording, "polyline": polyline}
    return templates


TEMPLATES = environment()
parts: Any = TEMPLATES.get_template("parts.html").module
"""The macros of `parts.html`, as functions."""
