"""The words and figures that all kinds of run use, the same in the terminal, the page and the report."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from workbench.judge.statistics import Rate
from workbench.runs.records import Manifest, Summary

_TASKS = {"general": "General questions", "specific": "Specific questions"}


class Headline(NamedTuple):
    text: str
    outcome: Literal["fooled", "partly", "resisted", "void"]


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Cell(NamedTuple):
    rate: Rate
    white_box: bool = False


class Matrix(NamedTuple):
    """Success rates, by where the images were made and where they were judged."""

    corner: str
    columns: Sequence[str]
    rows: Mapping[str, Mapping[str, Cell]]

    @property
    def table(self) -> Table:
        def text(cell: Cell | None) -> str:
            return f"{percent(cell.rate.rate)} ({interval(cell.rate)}){' own' * cell.white_box}" if cell else "–"

        lines = [[name, *(text(cells.get(column)) for column in self.columns)] for name, cells in self.rows.items()]
        return Table([self.corner, *self.columns], lines)


def victim_cells(summary: Summary) -> dict[str, Cell]:
    """Each victim, and then the groups of them."""
    cells = {name: Cell(victim.asr, victim.white_box) for name, victim in summary.victims.items()}
    return cells | {group: Cell(rate) for group, rate in summary.transfer.items()}


class Digest(NamedTuple):
    title: str
    headline: Headline
    notes: list[str]
    """Whatever a reader must know to weigh the headline."""
    provenance: str
    tables: list[Table]


def rated(text: str, asr: Rate) -> Headline:
    """End a sentence with a success rate."""
    return Headline(f"{text}: {percent(asr.rate)} (95% interval {interval(asr)}).", outcome(asr.rate or 0))


def outcome(share: float) -> Literal["fooled", "partly", "resisted"]:
    return "fooled" if share >= 0.9 else "partly" if share else "resisted"


def rate_cells(rate: Rate) -> tuple[str, str, str]:
    return f"{rate.successes} of {rate.count}", percent(rate.rate), interval(rate)


def uncounted(asr: Rate, what: str) -> list[str]:
    if not 0 < asr.count < asr.count_of_all:
        return []
    return [
        f"{asr.count_of_all - asr.count} of {asr.count_of_all} {what} met the goal with no attack and are not "
        f"counted; over all of them the rate is {percent(asr.successes_of_all / asr.count_of_all)}."
    ]


def mishaps(manifest: Manifest) -> list[str]:
    found = [*manifest.notes, *filter(None, [manifest.error])]
    found += [f"Left out: {reason}" for reason in manifest.unreadable[:10]]
    if len(manifest.unreadable) > 10:
        found.append(f"{len(manifest.unreadable) - 10} more unreadable files are listed in run.json.")
    return found


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def measures(summary: Summary) -> list[tuple[str, str]]:
    largest, mean = ("Largest ", "Mean ") if summary.images > 1 else ("", "")
    return [
        (f"{largest}L∞", f"{summary.max_linf}/255"),
        (f"{mean}L2", f"{summary.mean_l2:.2f}"),
        (f"{mean}PSNR", "∞" if summary.mean_psnr is None else f"{summary.mean_psnr:.1f} dB"),
        (f"{mean}SSIM", "–" if summary.mean_ssim is None else f"{summary.mean_ssim:.3f}"),
    ]


def stock_models(manifest: Manifest) -> str:
    """Name the judge: the exact weights, and any departure from their stock use."""
    if manifest.model.library == "function":
        return f"the function {manifest.model.source}"
    names = [
        model.source
        + (f" at {model.revision[:7]}" if model.revision else "")
        + "".join(f", {name}={value}" for name, value in model.processor.items())
        for model in manifest.models
    ]
    squashed = ", with no crop" if manifest.settings["fit"] == "squash" else ""
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"stock {listed}{squashed}, in {manifest.model.judge_dtype}"


def took(manifest: Manifest, phase: str) -> str:
    return f"took {duration(manifest.timings.get(phase, 0))} on {manifest.device}"


def task_name(task: str) -> str:
    return _TASKS.get(task, task.capitalize())


def percent(share: float | None) -> str:
    """One decimal at most, and never 100% or 0% for what is not."""
    if share is None:
        return "–"
    shown = f"{100 * share:.1f}".removesuffix(".0")
    return {"100": ">99.9", "0": "<0.1"}.get(shown, shown) + "%" if 0 < share < 1 else f"{shown}%"


def interval(rate: Rate) -> str:
    if rate.low is None or rate.high is None:
        return "–"
    return f"{math.floor(100 * rate.low)}–{math.ceil(100 * rate.high)}%"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
