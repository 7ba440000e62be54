"""The VLM tab: answers by task, and a box for the user's own question."""

from collections.abc import AsyncIterator
from typing import Any, ClassVar

import gradio as gr

from workbench import paths
from workbench.attacks.settings import VlmSettings
from workbench.errors import InputError
from workbench.runs.folder import Run
from workbench.runs.markup import parts
from workbench.runs.per_image.report import Exhibit
from workbench.runs.questions import Question
from workbench.ui.attack_panel import STAGES, AttackPanel
from workbench.ui.form import Form
from workbench.ui.live import follow
from workbench.ui.markup import widgets
from workbench.ui.panel import Updates
from workbench.ui.picture import Picture, add_folder


class VlmTab(AttackPanel):
    settings = VlmSettings
    label = "VLM"
    welcome = (
        "One image, one answer, whatever the question",
        "Change a photo slightly, so that a vision-language model gives your target answer to anything it is asked. "
        "Success is measured on questions that the attack never saw.",
        STAGES,
    )
    examples: ClassVar = {
        "a cat that is “unknown”": {"images": paths.PHOTOS / "cat.jpg"},
        "a rocket that is “too late”": {"images": paths.PHOTOS / "rocket.jpg", "target": "too late"},
    }
    target_label = "Target answer"
    example_target = VlmSettings.model_fields["target"].default

    def lay_out_more(self, form: Form) -> None:
        Picture(form.desk, "reference", "Reference (init and duap)", height=110).join(form, "reference", needed=False)
        add_folder(form, "folder", "Universal: pictures (else the samples)")
        add_folder(form, "test_images", "Universal: test pictures (else a tenth)")

    def adjust(self, given: dict[str, Any]) -> dict[str, Any]:
        given = super().adjust(given)
        folder = given.pop("folder")
        return given | ({"images": folder} if given["universal"] else {"test_images": None})

    def lay_out_own(self) -> list[gr.HTML]:
        gr.HTML(parts.heading("Answers to unseen prompts"))
        self._answers = gr.HTML()
        with gr.Row(equal_height=True):
            self._question = gr.Textbox(
                label="Your question", placeholder="Ask both images your own question", container=False, max_lines=1
            )
            self._ask = gr.Button("Ask", scale=0, min_width=90)
        self._reply = gr.HTML(elem_id="vlm-reply")
        return [self._answers, self._reply]

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        super().wire(page, job_id)
        gr.on([self._ask.click, self._question.submit], self._answer, [job_id, self._question], self._reply)

    def show_own(self, run: Run, exhibit: Exhibit) -> Updates:
        return {
            self.comparison.scores: parts.tasks(run.summary),
            self._answers: parts.answers(exhibit.verdict),
            self._reply: "",
        }

    async def _answer(self, job_id: str, text: str) -> AsyncIterator[str]:
        try:
            if not (run := self.finished(job_id)):
                raise InputError("This page no longer has a finished run; press Run first.")
            if not text.strip():
                raise InputError("The question is empty.")
            job = self.desk.submit(Question(run.folder, text.strip()))
        except InputError as error:
            yield widgets.message(error, error=True)
            return
        async for html in follow(self.desk.queue, job):
            yield html
        yield widgets.message(job.error, error=True) if job.error else parts.answer_table([job.result])
