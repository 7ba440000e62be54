"""The concept lab's pictures and plots, drawn from a run's saved files and verdicts."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure as Plot
from PIL import Image, ImageDraw, ImageFilter

from workbench.judge.concept_verdicts import BASELINE, MAIN, OBJECT, Detail, Grid
from workbench.runs.markup import Figure
from workbench.runs.per_image.figures import coloured, enlarged, in_view
from workbench.runs.plot import COLOURS, literal, svg
from workbench.runs.records import ConceptSummary

_ARROWS = 12


def where(clean: Image.Image, adversarial: Image.Image, detail: Detail, title: str) -> Figure:
    """The perturbation's local strength, with the object's outline."""
    change = np.abs(np.asarray(adversarial, np.float32) - np.asarray(clean)).mean(2)
    strength = Image.fromarray((255 * change / max(1, change.max())).astype(np.uint8))
    picture = coloured(np.asarray(in_view(strength, detail.window).filter(ImageFilter.GaussianBlur(4))) / 255)
    if detail.attention:
        inside = Image.fromarray(enlarged(detail.attention, picture.size) >= OBJECT).convert("L")
        picture.paste("cyan", mask=inside.filter(ImageFilter.FIND_EDGES).filter(ImageFilter.MaxFilter(3)))
    return Figure(picture, title, "Yellow is the most change. The line is the object.")


def heat(image: Image.Image, own: Grid, detail: Detail, title: str) -> Figure:
    """Before and after share one scale."""
    peak = max(1e-6, float(np.abs([detail.heat_before, detail.heat_after]).max()))
    seen = in_view(image, detail.window)
    colours = colormaps["RdBu_r"]((0.5 + enlarged(own, seen.size) / peak / 2).clip(0, 1), bytes=True)[..., :3]
    picture = Image.blend(seen.convert("L").convert("RGB"), Image.fromarray(colours), 0.65)
    return Figure(picture, title, f"Red has more of it, blue less, up to {peak:.0f}σ.")


def flow(image: Image.Image, detail: Detail) -> Figure:
    picture = Image.eval(in_view(image, detail.window), lambda level: level // 2)
    change = enlarged(np.subtract(detail.heat_after, detail.heat_before), (_ARROWS, _ARROWS))
    down, across = np.gradient(change)
    slopes, cell = across + 1j * down, np.divide(picture.size, _ARROWS)
    draw = ImageDraw.Draw(picture)
    for (row, column), slope in np.ndenumerate(slopes * cell.min() / max(1e-9, np.abs(slopes).max())):
        tip = complex(*(cell * (column + 0.5, row + 0.5))) + slope / 2
        for end in (slope, 0.35 * slope * np.exp(0.5j), 0.35 * slope * np.exp(-0.5j)):
            draw.line([(tip.real, tip.imag), ((tip - end).real, (tip - end).imag)], "yellow", 2)
    return Figure(picture, "Flow field", "Arrows point to where the score rose most, or fell least.")


def path(found: ConceptSummary, detail: Detail) -> bytes:
    plot = Plot((8, 3.2), layout="constrained")
    by_step, plane = plot.subplots(1, 2, width_ratios=(2, 3))
    by_step.plot([stop.step for stop in detail.path], [stop.score for stop in detail.path], ".-", color="black")
    by_step.axhline(0, color="grey", linewidth=0.8, linestyle="--")
    by_step.set(xlabel="Step", ylabel="Score, σ (present above 0)")
    plane.scatter(*zip(*found.ordinary, strict=True), s=12, color="grey", label="ordinary")
    for number, (name, places) in enumerate(found.places.items()):
        look = {"color": COLOURS[number % len(COLOURS)], "marker": "o^sDvP"[number % 6], "label": literal(name)}
        plane.scatter(*zip(*places, strict=True), s=12, **look)
    plane.plot(*zip(*(stop.place for stop in detail.path), strict=True), ".-", color="black", label="the image")
    for word, stop in (("clean", detail.path[0]), ("adversarial", detail.path[-1])):
        plane.annotate(word, stop.place, (4, 4), textcoords="offset points", fontsize=8)
    plane.set(xlabel="First principal component", ylabel="Second")
    for axes in (by_step, plane):
        axes.spines[["top", "right"]].set_visible(False)
    plot.legend(loc="outside right upper", frameon=False, fontsize=8)
    return svg(plot)


def drift(found: ConceptSummary, layer: str) -> bytes:
    plot = Plot((8, 3), layout="constrained")
    axes = plot.subplots()
    for name, colour, line in zip((MAIN, BASELINE), COLOURS, (".-", ".--"), strict=False):
        axes.plot(found.arms[name].shifts.drift, line, color=colour, label=literal(found.arms[name].title))
    axes.axvline(found.layers.index(layer), color="grey", linewidth=0.8, label="the concept's layer")
    every = -(-len(found.layers) // 24)
    names = [literal(name[-22:]) for name in found.layers[::every]]
    axes.set_xticks(range(0, len(found.layers), every), names, rotation=40, ha="right", fontsize=8)
    axes.set(ylabel="Drift ÷ clean length")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return svg(plot)
