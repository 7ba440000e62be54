"""The page's own pieces of HTML, from `templates/widgets.html`."""

from collections.abc import Sequence
from typing import Any

from workbench.runs.report import environment


def polyline(steps: Sequence[int], values: Sequence[float], low: float, high: float) -> str:
    """Points for an SVG that is 100 wide and 100 high."""
    span, rise = (steps[-1] - steps[0]) or 1, (high - low) or 1
    return " ".join(
        f"{100 * (step - steps[0]) / span:.2f},{100 * (high - value) / rise:.2f}"
        for step, value in zip(steps, values, strict=True)
    )


_TEMPLATES = environment("workbench.ui")
_TEMPLATES.globals["polyline"] = polyline
widgets: Any = _TEMPLATES.get_template("widgets.html").module
