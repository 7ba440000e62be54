"""The Classifier tab: both top-5 charts, and where the model looks."""

from typing import ClassVar

import gradio as gr

from workbench import paths
from workbench.attacks.settings import ClassifierSettings
from workbench.runs.folder import Run
from workbench.runs.markup import parts
from workbench.runs.per_image.report import Exhibit
from workbench.ui.attack_panel import STAGES, AttackPanel
from workbench.ui.panel import Updates


class ClassifierTab(AttackPanel):
    settings = ClassifierSettings
    label = "Classifier"
    welcome = (
        "The same picture to you, another class to the model",
        "Change a photo slightly, so that an image classifier picks the class you name, or any wrong one. "
        "Choose a model from the list, or type any timm name or Hugging Face id.",
        STAGES,
    )
    examples: ClassVar = {
        "a cat into a toaster": {"images": paths.PHOTOS / "cat.jpg", "target": "toaster", "eps": 4},
        "coffee, by one level": {"images": paths.PHOTOS / "coffee.jpg", "eps": 1},
    }
    target_label = "Target class"
    example_target = "toaster"

    def lay_out_own(self) -> list[gr.HTML]:
        self._attention = gr.HTML()
        return [self._attention]

    def show_own(self, run: Run, exhibit: Exhibit) -> Updates:
        verdict = exhibit.verdict
        attention = parts.stack(parts.heading("Where the model looks"), parts.figures(exhibit.attention))
        return {
            self.comparison.scores: parts.stack(
                parts.predictions(verdict), parts.victims(getattr(verdict, "victims", []))
            ),
            self._attention: attention if exhibit.attention else "",
        }
