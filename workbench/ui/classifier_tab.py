"""The Classifier tab: both top-5 charts, and where the model looks."""

import gradio as gr

from workbench.attacks.settings import ClassifierSettings
from workbench.runs.folder import Run
from workbench.runs.report import Exhibit, parts
from workbench.ui.markup import widgets
from workbench.ui.tab import AttackTab, Updates


class ClassifierTab(AttackTab):
    settings = ClassifierSettings
    label = "Classifier"
    welcome = (
        "The same picture to you, another class to the model",
        "Change a photo slightly, so that an image classifier picks the class you name, or any wrong one. "
        "Choose a model from the list, or type any timm name or Hugging Face id.",
    )
    target_label = "Target class"
    example_target = "toaster"

    def lay_out(self) -> None:
        self._attention = gr.HTML()
        self.own.append(self._attention)

    def show(self, run: Run, exhibit: Exhibit) -> Updates:
        attention = widgets.heading("Where the model looks") + parts.figures(exhibit.attention)
        return {
            self.outcome.scores: parts.predictions(exhibit.verdict),
            self._attention: attention if exhibit.attention else "",
        }
