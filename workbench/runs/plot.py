"""Plots as SVG. Rates with their intervals are lines along a number, and bars along anything else."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555")
_MOST_SERIES = 21


class Point(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def plot(axis: str, measure: str | None, series: dict[str, dict[str, Point]], rate: str = "Success") -> bytes:
    """An SVG. `series` has, for each name in the legend, its point at each place; with no `measure`, they are rates."""
    places = list(dict.fromkeys(place for rates in series.values() for place in rates))
    numeric = len(places) > 2 and all(re.fullmatch(r"\d+(\.\d+)?", place) for place in places)
    shown = list(series.items())[:_MOST_SERIES]
    figure = Figure((8, 3.6), layout="constrained")
    axes, width = figure.subplots(), 0.8 / max(1, len(shown))
    for number, (name, own) in enumerate(shown):
        rates = {places.index(place): point for place, point in own.items()}
        y = [point.value for point in rates.values()]
        errors = (
            None if measure else [[abs(point.value - (point[end] or 0)) for point in rates.values()] for end in (1, 2)]
        )
        look = {"color": COLOURS[number % len(COLOURS)], "label": literal(name), "yerr": errors}
        if numeric:
            axes.errorbar(list(rates), y, marker="os^"[number // len(COLOURS)], capsize=3, **look)  # type: ignore[arg-type]
        else:
            x = [place - 0.4 + width * (number + 0.5) for place in rates]
            axes.bar(x, y, width, hatch=["", "//", ".."][number // len(COLOURS)], error_kw={"lw": 0.8}, **look)  # type: ignore[arg-type]
    slanted = sum(map(len, places)) > 70
    axes.set_xticks(
        range(len(places)), map(literal, places), rotation=30 * slanted, ha="right" if slanted else "center"
    )
    axes.set(xlabel=literal(axis), ylabel=measure or f"{rate}, with 95% intervals", axisbelow=True)
    if not measure:
        axes.set_ylim(0, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if len(shown) > 1:
        title = f"The first {len(shown)} of {len(series)}" if len(shown) < len(series) else None
        figure.legend(loc="outside right upper", frameon=False, fontsize=9, title=title)
    return svg(figure)


def curve(axis: str, measure: str, points: Sequence[tuple[float, float]]) -> bytes:
    """A measure that falls in steps, on logarithmic axes."""
    figure = Figure((8, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*points, strict=True), drawstyle="steps-post", color=COLOURS[0], marker=".")
    axes.set(xlabel=axis, ylabel=measure, xscale="log", yscale="log")
    for scale in (axes.xaxis, axes.yaxis):
        scale.set_major_locator(LogLocator(subs=(1, 2, 5)))
        scale.set_major_formatter("{x:g}")
        scale.set_minor_formatter(NullFormatter())
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.6, high * 1.6)  # Wide enough to hold a tick.
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return svg(figure)


def shift_against_success(points: dict[str, tuple[float, Point]]) -> bytes:
    """For each name, a concept's shift and the rate at which the class was fooled."""
    figure = Figure((8, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (name, (shift, rate)) in enumerate(list(points.items())[:_MOST_SERIES]):
        errors = [[abs(rate.value - (end or 0))] for end in rate[1:]]
        look = {"color": COLOURS[number % len(COLOURS)], "marker": "os^Dv"[number % 5], "label": literal(name)}
        axes.errorbar(shift, rate.value, errors, capsize=3, linestyle="", **look)  # type: ignore[arg-type]
    axes.set(xlabel="Shift on independent probes, σ", ylabel="Class fooled, with 95% intervals", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return svg(figure)


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def literal(text: str) -> str:
    """Keep matplotlib from reading dollars as mathematics, or hiding a name for its underscore."""
    return " " * text.startswith("_") + text[:40].replace("$", r"\$")
