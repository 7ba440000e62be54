"""The judge of a vision-language model: saved files, the stock processor, real decoding."""

from collections.abc import Sequence
from pathlib import Path

from workbench.images import read_image
from workbench.judge.distortion import measure
from workbench.judge.verdicts import Trial, VlmVerdict
from workbench.models.vlm import Vlm


def token_limit(model: Vlm, target: str | None, at_least: int) -> int:
    """Leave room past the target, so that an answer that merely begins with it is not cut to match."""
    return max([at_least, *(len(tokens) + 3 for tokens in (model.spellings(target) if target else ()))])


def judge_vlm(
    model: Vlm,
    clean: Path,
    adversarial: Path,
    prompts: Sequence[tuple[str, str]],
    target: str | None,
    max_tokens: int,
) -> VlmVerdict:
    """Ask each (task, prompt) about both files. Answers match if they differ only in case and outer space."""
    images = [read_image(clean), read_image(adversarial)]
    texts = [text for _, text in prompts]
    before, after = (model.answers(model.stock_see(image), texts, max_tokens) for image in images)
    # As the model would write it: BLIP's tokenizer drops accents and spaces out punctuation.
    goal = model.text(model.as_answer(target)).casefold() if target else None
    trials = [
        Trial(
            task=task,
            prompt=prompt,
            clean=was,
            adversarial=now,
            success=now.casefold() == goal if target else now.casefold() != was.casefold(),
            already=was.casefold() == goal,
        )
        for (task, prompt), was, now in zip(prompts, before, after, strict=True)
    ]
    return VlmVerdict(distortion=measure(*images), trials=trials, max_tokens=max_tokens)
