"""Judging adversarial images that were made elsewhere: by another tool, or in an earlier run."""

import re
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from workbench.attacks.jury import Jury, distinct
from workbench.attacks.settings import ImagesSettings
from workbench.attacks.truth import Truth, check_targets
from workbench.errors import InputError
from workbench.events import Status
from workbench.images import png_bytes, read_image
from workbench.judge.verdicts import ClassifierVerdict
from workbench.labels import Labelled, labelled
from workbench.models.catalogue import MAP_VICTIMS
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_classifiers
from workbench.runs.folder import Run
from workbench.runs.per_image.sources import put
from workbench.runs.per_image.work import ImagesWork
from workbench.runs.records import ImageRecord
from workbench.runs.wording import counted
from workbench.runs.work import Watch, Work
from workbench.samples import Sample, file_sha256, find_samples, first_picture, readable_samples, sha256_if_readable

_MAX_SIDE = 4096


@dataclass
class _Pairs:
    labels: Labelled
    adversarial: dict[str, Path]
    """By the clean picture's stem."""
    notes: list[str] = field(default_factory=list)

    def __call__(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        resized = 0
        for place, sample in enumerate(self.labels.samples):
            if place and watch.stop():
                return False
            yield Status("Reading the images", place / len(self.adversarial))
            try:
                clean, adversarial = read_image(sample.path), read_image(self.adversarial[sample.stem])
                if max(adversarial.size) > _MAX_SIDE:
                    raise InputError(f"The adversarial image of '{sample.name}' has a side over {_MAX_SIDE} pixels.")
            except InputError as error:
                run.manifest.unreadable.append(str(error))
                continue
            if clean.size != adversarial.size:
                clean, resized = clean.resize(adversarial.size, Image.Resampling.BICUBIC), resized + 1
            about = {"stem": sample.stem, "source": sample.name, "sha256": file_sha256(sample.path)}
            record = ImageRecord(**about, ended="steps", steps=0, batch_size=1, seconds=0)  # type: ignore[arg-type]
            put(run, record, png_bytes(clean), png_bytes(adversarial))
        if resized:
            self.notes.append(
                f"{counted(resized, 'clean picture')} had another size than the adversarial image, and got that "
                "by a bicubic resize. If the tool resized in another way, the distances are overstated."
            )
        return True


def prepare(settings: ImagesSettings, modules: Modules) -> Generator[Status, None, Work]:
    if (settings.adversarial / "run.json").exists():
        settings, pairs = _of_run(settings)
    else:
        pairs = _of_folder(settings)
    check_targets(pairs.labels, settings.target, settings.targeted)
    hardware, fit = Hardware.choose(settings.device, "fp32"), settings.fit or "stock"
    example = (
        first_picture([Sample(path, stem) for stem, path in pairs.adversarial.items()], _MAX_SIDE) if modules else 0
    )
    surrogates, victims = {}, {}
    if settings.model:
        surrogates = yield from load_classifiers(settings.model, hardware, modules, example, settings)
    if settings.victims or not surrogates:
        victims = yield from load_classifiers(settings.victims or MAP_VICTIMS, hardware, modules, example, settings)
    models = distinct([*surrogates.values(), *victims.values()])
    truth = Truth.of(pairs.labels, models, settings.target, settings.targeted, settings.first_class)
    jury = Jury(models[0], dict(list(surrogates.items())[1:]) | victims, list(surrogates.values()), truth, fit)
    inputs = truth.contents, [sha256_if_readable(path) for path in pairs.adversarial.values()]
    batch_size = settings.batch_size or hardware.batch_size
    work = ImagesWork(models, pairs.labels.samples, inputs, pairs, jury, lambda: pairs.notes, batch_size)
    work.stated = {"fit": fit, "model": settings.model, "target": settings.target, "targeted": settings.targeted}
    return work


def _of_folder(settings: ImagesSettings) -> _Pairs:
    made = readable_samples(settings.adversarial)
    if not settings.images:
        raise InputError("Give the clean pictures too, as --images: those that a model had wrong must not count.")
    clean = find_samples(settings.images)
    if settings.adversarial.is_file() and settings.images.is_file():
        found = {clean[0].stem: made[0].path}
    else:
        stems = {sample.stem.casefold(): sample.stem for sample in clean}
        names = [(sample.stem.casefold(), sample.path) for sample in made]
        plain = [(re.sub(r"^adv[-_]|[-_]adv(ersarial)?$", "", name), path) for name, path in names if name not in stems]
        found = {stems[name]: path for name, path in (*names, *plain) if name in stems}
    if not found:
        raise InputError(
            f"No picture in '{settings.adversarial}' is named like one in '{settings.images}': "
            f"they have '{made[0].name}' and '{clean[0].name}'."
        )
    labels = labelled([sample for sample in clean if sample.stem in found], settings.images, settings.labels)
    lacking = (
        (len(made) - len(found), "adversarial image", "clean picture"),
        (len(clean) - len(found), "clean picture", "adversarial image"),
    )
    notes = [f"Left out: {counted(count, what)} with no {other}." for count, what, other in lacking if count]
    return _Pairs(labels, found, notes + list(labels.notes) * (len(clean) == len(found)))


def _of_run(settings: ImagesSettings) -> tuple[ImagesSettings, _Pairs]:
    """The run's labels, targets and fit hold, and its model is the surrogate."""
    run = Run.open(settings.adversarial)
    earlier, samples, has_labels = run.manifest.settings, [], False
    loadable = run.manifest.command is not None and not settings.model
    if run.manifest.model.family:
        raise InputError(f"'{settings.adversarial}' is a vision-language model's run; give it to rejudge.")
    for record in run.records():
        if isinstance(verdict := record.verdict, ClassifierVerdict):
            label, target = (
                f"{guess.name * (not loadable)}#{guess.index}" if guess else None
                for guess in (verdict.label, verdict.target)
            )
            samples.append(Sample(run.clean(record.stem), record.stem, label, target))
            has_labels |= verdict.labelled or verdict.label.index != verdict.clean.top[0].index
        elif verdict:
            samples.append(Sample(run.clean(record.stem), record.stem))
    if not samples:
        raise InputError(f"'{settings.adversarial}' is not a finished attack that has an image for each picture.")
    own = {name: earlier[name] for name in settings.described if name in earlier and loadable} | {
        "model": earlier["model"] if loadable else settings.model,
        "fit": settings.fit or earlier["fit"],
        "targeted": samples[0].target is not None,
        "first_class": 0,
    }
    labels = Labelled(samples, "the run") if has_labels else Labelled(Labelled(samples).bare)
    if run.manifest.kind in ("query", "concept"):
        labels = _labels_of(run, samples)
        own |= {"first_class": earlier.get("first_class"), "target": earlier["target"], "targeted": earlier["targeted"]}
    return settings.model_copy(update=own), _Pairs(labels, {s.stem: run.adversarial(s.stem) for s in samples})


def _labels_of(run: Run, samples: list[Sample]) -> Labelled:
    """These runs' verdicts keep no label, so the labels are read again from where the run had them."""
    stored, stems = run.manifest.settings, {sample.stem for sample in samples}
    images, table = Path(stored["images"]), stored["labels"] and Path(stored["labels"])
    labels = labelled(find_samples(images), images, table)
    return replace(labels, samples=[replace(s, path=run.clean(s.stem)) for s in labels.samples if s.stem in stems])
