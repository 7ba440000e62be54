"""The panel that classifies a video file."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import gradio as gr

from workbench import paths
from workbench.attacks.settings import Settings, VideoSettings
from workbench.errors import InputError
from workbench.images import read_image
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.records import VideoSummary
from workbench.ui.files import gathered, made_once, own_folder, place_for, served, zipped
from workbench.ui.form import Form
from workbench.ui.outcome import downloads
from workbench.ui.panel import RunPanel, Updates
from workbench.ui.patch_choice import PatchChoice, class_text, first_patch
from workbench.videos import write_video


class VideoPanel(RunPanel):
    settings = VideoSettings
    label = "Video file"
    welcome = (
        "A recording, frame by frame",
        "Upload a video of a printed patch, or lay a virtual one over any video. "
        "You get it back with the top five classes beside the picture, and a table with a row for each frame.",
        (),
    )
    examples: ClassVar = {
        "the orange on a moving cat": {
            "patch": paths.PATCHES / "orange.png",
            "model": "resnet18",
            "target": "orange",
            "size": 130,
        }
    }

    def example(self, given: dict[str, Any]) -> Settings:
        return super().example(given | {"videos": made_once(place_for(own_folder(), "cat.mp4"), _film)})

    def lay_out_form(self, form: Form) -> None:
        videos = gr.File(
            label="Videos (mp4, mov or avi)",
            file_count="multiple",
            height=110,
            elem_classes="wb-upload",
            elem_id="video-files",
        )
        form.add(
            "videos", videos, _uploaded, lambda path: [str(p) for p in (path.iterdir() if path.is_dir() else [path])]
        )
        self.choice, patch = PatchChoice(form.desk, "video").join(form, "patch", needed=False), first_patch()
        with gr.Group():
            model = form.model(patch.model)
            box = gr.Textbox(
                class_text(patch.target),
                label="Class to count",
                max_lines=1,
                info="Remove the patch above to classify the video as it is.",
            )
            self.choice.selects(model, form.add("target", box, lambda text: (text or "").strip() or None))
        form.finish()

    def lay_out(self) -> Sequence[Any]:
        self._player = gr.Video(label="The first video", interactive=False, buttons=[], elem_id="video-result")
        self._files = downloads("Video (mp4)", "Frames (CSV)")
        return [self._player, *self._files]

    def show(self, job: Job, run: Run) -> Updates:
        if not isinstance(run.summary, VideoSummary):
            raise InputError(" ".join(run.manifest.unreadable[:3]))
        stem = run.summary.videos[0].stem
        video = served(run.video(stem), f"{stem}-classified.mp4")
        files = video, served(run.folder / "results.csv", "frames.csv"), zipped(run.folder)
        return {self._player: video, **dict(zip(self._files, files, strict=True))}


def _uploaded(files: list[str] | None) -> Path:
    if not files:
        raise InputError("There is no video; upload one.")
    return Path(files[0]) if len(files) == 1 else gathered(files, "videos")


def _film(file: Path) -> None:
    """Three seconds that close in on a bundled photo."""
    photo, rate = read_image(paths.PHOTOS / "cat.jpg"), Fraction(15)
    with write_video(file, rate) as encoder:
        for number in range(45):
            across, down = (side * number / 200 for side in photo.size)
            frame = photo.resize((480, 320), box=(across, down, photo.width - across, photo.height - down))
            encoder.add(frame, number / rate)
