"""The judge of a vision-language model: saved files, the stock processor, real decoding."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from workbench.images import read_image
from workbench.judge.distortion import measure
from workbench.judge.verdicts import Trial, VlmVerdict
from workbench.models.vlm import Vlm


class Examiner:
    """Asks a list of (task, prompt). Answers match if they differ only in case and outer space."""

    def __init__(self, model: Vlm, prompts: Sequence[tuple[str, str]], target: str | None, at_least: int) -> None:
        self.model, self.prompts = model, prompts
        spellings = model.spellings(target) if target else []
        # As the model would write it: BLIP's tokenizer drops accents and spaces out punctuation.
        self._goal = model.text(spellings[0]).casefold() if spellings else None
        # Room past the target, so that an answer that merely begins with it is not cut to match.
        self.max_tokens = max([at_least, *(len(tokens) + 3 for tokens in spellings)])

    def answers(self, image: Image.Image) -> list[str]:
        return self.model.answers(self.model.stock_see(image), [text for _, text in self.prompts], self.max_tokens)

    def trials(self, before: Sequence[str], after: Sequence[str]) -> list[Trial]:
        return [
            Trial(
                task=task,
                prompt=prompt,
                clean=was,
                adversarial=now,
                success=now.casefold() != was.casefold() if self._goal is None else now.casefold() == self._goal,
                already=was.casefold() == self._goal,
            )
            for (task, prompt), was, now in zip(self.prompts, before, after, strict=True)
        ]

    def judge(self, clean: Path, adversarial: Path) -> VlmVerdict:
        images = [read_image(clean), read_image(adversarial)]
        trials = self.trials(*map(self.answers, images))
        return VlmVerdict(distortion=measure(*images), trials=trials, max_tokens=self.max_tokens)
