"""The judge of a vision-language model: saved files, the stock processor, real decoding."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch.nn import functional as F

from workbench.images import read_image
from workbench.judge.distortion import measure
from workbench.judge.verdicts import Asking, Pair, Trial, VlmVerdict
from workbench.models.scorer import Scorer
from workbench.models.vlm import Vlm

Prompts = Sequence[tuple[str, str]]
"""Each with its task first."""


class Examiner:
    """Answers match if they differ only in case and outer space."""

    def __init__(self, model: Vlm, target: str | None, at_least: int, scorer: Scorer | None = None) -> None:
        self.model, self._target, self._scorer = model, target, scorer
        spellings = model.spellings(target) if target else []
        # As the model would write it: BLIP's tokenizer drops accents and spaces out punctuation.
        self._goal = model.text(spellings[0]).casefold() if spellings else None
        # Room past the target, so that an answer that merely begins with it is not cut to match.
        self.max_tokens = max([at_least, *(len(tokens) + 3 for tokens in spellings)])

    def answers(self, prompts: Prompts, image: Image.Image) -> list[str]:
        return self.model.answers(self.model.stock_see(image), [text for _, text in prompts], self.max_tokens)

    def trials(self, prompts: Prompts, before: Sequence[str], after: Sequence[str]) -> list[Trial]:
        return [
            Trial(
                task=task,
                prompt=prompt,
                clean=was,
                adversarial=now,
                success=now.casefold() != was.casefold() if self._goal is None else now.casefold() == self._goal,
                already=was.casefold() == self._goal,
            )
            for (task, prompt), was, now in zip(prompts, before, after, strict=True)
        ]

    def judge(
        self, prompts: Prompts, clean: Path, adversarial: Path, earlier: Mapping[int, Path] | None = None
    ) -> VlmVerdict:
        """`earlier` holds the adversarial image as it was at some steps."""
        images, model = [read_image(clean), read_image(adversarial)], self.model
        before, after = (self.answers(prompts, image) for image in images)
        scores = self._scorer.scores(images, self._target) if self._scorer and self._target else None
        return VlmVerdict(
            distortion=measure(*images),
            trials=self.trials(prompts, before, after),
            max_tokens=self.max_tokens,
            asking=Asking(
                template=model.template, end_tokens=model.end_tokens, pictures=len(model.shots) * model.shows_examples
            ),
            clip=Pair(clean=scores[0], adversarial=scores[1]) if scores else None,
            by_step={
                step: self.trials(prompts, before, self.answers(prompts, read_image(file)))
                for step, file in sorted((earlier or {}).items())
            },
        )


def value_likeness(model: Vlm, files: Iterable[Path], layers: Sequence[int]) -> float | None:
    """The mean cosine between two pictures' value vectors, over all heads and all pairs, in one pass."""
    total, count = torch.zeros(()), 0
    for file in files:
        inside = model.stock_see(read_image(file), layers).inside
        assert inside
        total, count = total + F.normalize(inside.values.cpu().double()), count + 1
    return ((total.square().sum(1).mean() - count) / (count * (count - 1))).item() if count > 1 else None
