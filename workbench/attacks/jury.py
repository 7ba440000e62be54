"""The classifiers that judge a run's images: the one attacked, and the victims."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.attacks.base import Saved
from workbench.attacks.truth import Truth
from workbench.judge.classifier import Case, Victim, judge_classifier
from workbench.judge.verdicts import Verdict
from workbench.models.classifier import Classifier


@dataclass(frozen=True)
class Jury:
    model: Classifier
    victims: Mapping[str, Classifier]
    """By the names that the user gave them."""
    surrogates: Sequence[Classifier]
    """Those that the attack had gradients of."""
    truth: Truth
    fit: str

    def __call__(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        cases = [Case(f.clean, f.adversarial, self.truth.goal(self.model, f.stem), f.in_detail) for f in files]
        known = [surrogate.identity for surrogate in self.surrogates]
        victims = [
            Victim(name, model, model.identity in known, [self.truth.goal(model, file.stem) for file in files])
            for name, model in self.victims.items()
        ]
        return judge_classifier(self.model, cases, self.fit, victims)


def distinct(models: Sequence[Classifier]) -> list[Classifier]:
    """One model may have several names."""
    return list({id(model): model for model in models}.values())
