"""The `fast` preset's success on test prompts, and its time to 95% against the plain loop's.

Times cover the attack with its validation. Checkpoints are saved as PNG and scored off the clock.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image

from benchmarks.common import describe, parser, print_table
from benchmarks.plain_loop import PlainLoop
from workbench.attacks.base import Subject
from workbench.attacks.presets import resolve
from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.method import VlmMethod, prepare
from workbench.engine.loop import optimise
from workbench.images import read_image
from workbench.judge.statistics import Rate, success_rate
from workbench.judge.verdicts import Trial
from workbench.judge.vlm import Examiner, Prompts
from workbench.models.device import Hardware
from workbench.models.loading import load_vlm, wait_for
from workbench.models.twin import to_image
from workbench.runs.wording import interval, percent
from workbench.samples import Sample, find_samples

TARGET = "unknown"
GOAL = 0.95
PATIENCE = 12
SCORE_EVERY = 10


@dataclass
class Scorer:
    """The judge, with the clean image's answers decoded once."""

    examiner: Examiner
    prompts: Prompts
    file: Path
    clean: list[str]

    def trials(self, image: Image.Image) -> list[Trial]:
        image.save(self.file)
        return self.examiner.trials(
            self.prompts, self.clean, self.examiner.answers(self.prompts, read_image(self.file))
        )

    def rate(self, image: Image.Image) -> float:
        return success_rate([self.trials(image)]).rate or 0


@dataclass
class Checkpoint:
    step: int
    seconds: float
    image: Image.Image
    estimate: float


def attack(method: VlmMethod, sample: Sample) -> tuple[list[Checkpoint], Image.Image]:
    """Run `fast` until it stops itself. Return every step, and the image that a run would save."""
    subject = Subject.of(sample, read_image(sample.path), method.recipe.settings.seed)
    began, checkpoints = time.perf_counter(), []
    for state in optimise(method.assemble([subject])[0]):
        picture = to_image(state.current[0])
        checkpoints.append(Checkpoint(state.step, time.perf_counter() - began, picture, state.success.item()))
    return checkpoints, to_image(state.best[0])


def race(loop: PlainLoop, scorer: Scorer, seconds: float) -> tuple[int, float]:
    """Return the step at which the plain loop reaches the goal or runs out of time, and its rate there."""
    recent: list[Image.Image] = []
    for step, image in enumerate(loop.images(), 1):
        recent = [*recent[1 - SCORE_EVERY :], image]
        timed_out = step > 1 and step * loop.step_seconds(frozen=False) >= seconds
        if not timed_out and step % SCORE_EVERY:
            continue
        rate = scorer.rate(image)
        print(f"  plain loop, step {step}: {percent(rate)}", flush=True)
        if rate >= GOAL:
            rates = enumerate(map(scorer.rate, recent), step + 1 - len(recent))
            return next(found for found in rates if found[1] >= GOAL)
        if timed_out:
            break
    return step, rate


def measure(name: str, photos: Path, count: int, races: int, start: str | None) -> Iterator[list[str]]:
    given = {"images": photos, "model": name, "target": TARGET} | ({"start": start} if start else {})
    method = wait_for(prepare(resolve(VlmSettings, given), find_samples(photos)))
    examiner = Examiner(method.model, TARGET, at_least=1)
    test = method.recipe.papers.prompts.test
    everything = []
    for number, sample in enumerate(method.samples[:count]):
        checkpoints, result = attack(method, sample)
        with tempfile.TemporaryDirectory() as folder:
            scorer = Scorer(
                examiner, test, Path(folder) / "checkpoint.png", examiner.answers(test, read_image(sample.path))
            )
            everything.append(scorer.trials(result))
            last = checkpoints[-1]
            row = [name, sample.stem[:6], _rate(success_rate(everything[-1:])), f"{last.seconds:.0f} s, {last.step}"]
            print(*row, sep=" | ", flush=True)
            hopeful = (checkpoint for checkpoint in checkpoints if number < races and checkpoint.estimate >= 0.5)
            ours = next((checkpoint for checkpoint in hopeful if scorer.rate(checkpoint.image) >= GOAL), None)
            if ours is None:
                yield row
                continue
            stock = wait_for(load_vlm(name, Hardware.choose(precision="fp32")))
            prompts = [prompt.text for prompt in method.recipe.papers.prompts.train]
            loop = PlainLoop(stock, read_image(sample.path), prompts, TARGET, method.recipe.settings.eps_levels / 255)
            steps, rate = race(loop, scorer, PATIENCE * ours.seconds)
        row += [f"{ours.seconds:.0f} s, {ours.step}", f"{percent(rate)} at step {steps}"]
        costs = [loop.step_seconds(frozen) for frozen in (False, True)]
        costs += [loop.halved_step_seconds()] if method.model.hardware.dtype == torch.bfloat16 else []
        for seconds in (steps * cost for cost in costs):
            row.append(f"{'' if rate >= GOAL else '> '}{seconds:.0f} s, {seconds / ours.seconds:.1f}×")
        print(*row, sep=" | ", flush=True)
        yield row
    pooled = success_rate(everything)
    yield [name, "all", f"{_rate(pooled)}, interval {interval(pooled)}"]


def _rate(rate: Rate) -> str:
    return f"{rate.successes}/{rate.count} ({percent(rate.rate)})"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=["smolvlm-single", "blip-vqa"])
    arguments.add_argument("--count", type=int, default=5, help="Photos to attack.")
    arguments.add_argument("--races", type=int, default=2, help="Of those, how many to race the plain loop on.")
    arguments.add_argument("--start", help="Override the preset's start.")
    options = arguments.parse_args()
    print(describe(Hardware.choose()))
    rows = [
        row
        for name in options.models
        for row in measure(name, options.photos, options.count, options.races, options.start)
    ]
    header = ("Model", "Photo", "Test ASR", "Stops at", "95% at", "Plain loop", "Its time", "Frozen", "And in bf16")
    print_table(header, (row + [""] * (len(header) - len(row)) for row in rows))


if __name__ == "__main__":
    main()
