"""Classifying videos with the stock model. Nothing is kept from one batch of frames to the next but counts."""

import shutil
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import islice

from PIL import Image

from workbench.attacks.patch.defaults import own_model
from workbench.attacks.settings import VideoSettings
from workbench.errors import InputError
from workbench.events import Status
from workbench.images import Size
from workbench.judge.classifier import top_five
from workbench.judge.patch import fits
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_classifiers
from workbench.patches import Patch, read_patch
from workbench.placement import Placement, Pose, paste
from workbench.runs.folder import Run, whole_file, write_json
from workbench.runs.records import VideoRecord, VideoSummary
from workbench.runs.table import csv_rows
from workbench.runs.videos import drawing
from workbench.runs.work import Watch, Work
from workbench.samples import Sample, check_unchanged, file_sha256, find_samples
from workbench.threads import in_threads
from workbench.videos import SUFFIXES, Frame, Unreadable, read_video, write_video

_BATCH = 4


def prepare(settings: VideoSettings, modules: Modules) -> Generator[Status, None, Work]:
    samples = find_samples(settings.videos, SUFFIXES, "mp4, mov or avi videos")
    if len(samples) == 1:  # It needs no model to be refused.
        with read_video(samples[0].path) as video:
            next(video.frames)
    patch = read_patch(settings.patch) if settings.patch else None
    names = own_model(patch, settings.model)
    names = names if settings.model else names.split(",")[0]
    hardware = Hardware.choose(settings.device, "fp32")
    model, *others = (yield from load_classifiers(names, hardware, modules, settings.input_size, settings)).values()
    if others:
        raise InputError("A video takes one model.")
    return _Videos(settings, model, samples, patch)


@dataclass
class _Tally:
    tops: Counter[str]
    successes: int = 0
    count: int = 0
    seconds: float = 0


class _Videos(Work):
    def __init__(self, settings: VideoSettings, model: Classifier, samples: list[Sample], patch: Patch | None) -> None:
        self._settings, self._model, self._samples = settings, model, samples
        self.models, self.count, self.inputs = [model], len(samples), patch and file_sha256(patch.path)
        target, self._target = settings.target or (patch.target if patch else None), None
        # A video needs no class, so a file's name that only looks like one is no fault.
        with suppress(InputError) if patch and patch.guessed and not settings.target else nullcontext():
            self._target = model.classes.find(target) if target else None
        self._patch: tuple[Image.Image, Pose] | None = None
        if patch:
            side = settings.size or max(patch.image.size)
            if not fits(patch.image.size, side, False, model.frame):
                raise InputError(f"A patch of {side} px does not fit the model; give a size up to {min(model.frame)}.")
            placement = Placement(side, settings.angle, settings.x, settings.y)
            self._patch = patch.image, placement.pose(patch.image.size, model.frame)

    def check_unchanged(self, run: Run) -> None:
        for sample in self._samples:
            if record := _record(run, sample):
                check_unchanged(sample, record.sha256)

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        for place, sample in enumerate(self._samples):
            if (earlier := _record(run, sample)) and earlier.whole:
                continue
            try:
                if not (yield from self._classify(run, place, sample, watch)):
                    return False
            except Unreadable as error:
                run.manifest.unreadable.append(str(error))
        if not any(_record(run, sample) for sample in self._samples):
            raise InputError(run.manifest.unreadable[0])
        return True

    def _classify(self, run: Run, place: int, sample: Sample, watch: Watch) -> Generator[Status, None, bool]:
        out, tally, whole = run.video(sample.stem), _Tally(Counter()), True
        with (
            read_video(sample.path) as video,
            whole_file(out) as partial,
            write_video(partial, video.rate) as encoder,
            csv_rows(out.with_suffix(".csv")) as add_row,
        ):
            sound = _until_damaged(video.frames, run.manifest.unreadable)
            while frames := list(islice(sound, _BATCH)):
                if tally.tops and watch.stop():
                    whole = False
                    break
                for frame, (picture, row) in zip(frames, self._judged(frames, tally), strict=True):
                    encoder.add(picture, frame.seconds)
                    add_row(
                        {
                            "video": sample.stem,
                            "frame": tally.tops.total() - 1,
                            "seconds": f"{float(frame.seconds):.3f}",
                        }
                        | row
                    )
                tally.seconds = float(frames[-1].seconds + 1 / video.rate)
                share = min(1, tally.seconds / video.seconds) if video.seconds else 0
                yield Status(
                    f"Classifying {sample.path.name}: frame {tally.tops.total()}", (place + share) / self.count
                )
        aimed = self._target is not None
        record = VideoRecord(
            stem=sample.stem,
            source=sample.path.name,
            sha256=file_sha256(sample.path),
            whole=whole,
            frames=tally.tops.total(),
            seconds=round(tally.seconds, 3),
            commonest=tally.tops.most_common(1)[0][0],
            successes=tally.successes if aimed else None,
            count=tally.count if aimed else None,
        )
        write_json(out.with_suffix(".json"), record)
        return whole

    def _resized(self, frame: Frame) -> tuple[Image.Image, Image.Image]:
        """For the model, and for the viewer."""
        image, settings = frame.image, self._settings
        return self._model.as_input(image, settings.fit), drawing.shown_picture(image, settings.max_side)

    def _judged(self, frames: list[Frame], tally: _Tally) -> Iterator[tuple[Image.Image, dict[str, object]]]:
        """Yield each frame as it is to be shown, with its row of the table."""
        model, fit, target = self._model, self._settings.fit, self._target
        inputs, pictures = zip(*in_threads(self._resized, frames), strict=True)
        plain = shown = model.stock_logits(inputs, "squash").softmax(1)
        if self._patch:
            patch, pose = self._patch
            shown = model.stock_logits([paste(patch, image, pose) for image in inputs], "squash").softmax(1)
        for frame, picture, without, probabilities in zip(frames, pictures, plain, shown, strict=True):
            window = model.window(Size.of(frame.image), fit)
            top, clean = top_five(model, probabilities), top_five(model, without)
            row: dict[str, object] = {}
            for rank, guess in enumerate(top, 1):
                row |= {
                    f"class_{rank}": guess.index,
                    f"name_{rank}": guess.name,
                    f"probability_{rank}": guess.probability,
                }
            charts = [("Top five", top)]
            if self._patch:
                picture = drawing.with_patch(picture, *self._patch, model.frame, window)
                charts = [("With the patch", top), ("Without it", clean)]
                row |= {
                    "clean_class": clean[0].index,
                    "clean_name": clean[0].name,
                    "clean_probability": clean[0].probability,
                }
            tally.tops[top[0].name] += 1
            if target is not None:
                success, already = top[0].index == target, bool(self._patch) and clean[0].index == target
                tally.successes += success and not already
                tally.count += not already
                row |= {"target_probability": probabilities[target].item(), "success": success, "already": already}
            yield drawing.with_charts(picture, window, charts, target), row

    def conclude(self, run: Run) -> None:
        records = [record for sample in self._samples if (record := _record(run, sample))]
        with whole_file(run.folder / "results.csv") as partial, partial.open("wb") as joined:
            for number, record in enumerate(records):
                with run.video(record.stem).with_suffix(".csv").open("rb") as table:
                    header = table.readline()
                    joined.write(header * (number == 0))
                    shutil.copyfileobj(table, joined)
        name = None if self._target is None else self._model.classes.names[self._target]
        run.manifest.summary = VideoSummary(kind="video", target_name=name, videos=records) if records else None


def _until_damaged(frames: Iterator[Frame], notes: list[str]) -> Iterator[Frame]:
    yield next(frames)
    try:
        yield from frames
    except Unreadable as error:
        notes.append(f"the end of a video. {error}")


def _record(run: Run, sample: Sample) -> VideoRecord | None:
    path = run.video(sample.stem).with_suffix(".json")
    return VideoRecord.model_validate_json(path.read_bytes()) if path.exists() else None
