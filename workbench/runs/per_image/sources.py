"""Adversarial images that need no attack of their own: those of a universal perturbation, or of another run."""

from collections.abc import Generator, Sequence

from torch import Tensor

from workbench.attacks.backgrounds import Split
from workbench.attacks.vlm.universal import UniversalMethod
from workbench.errors import InputError
from workbench.events import Progress, Status
from workbench.images import png_bytes, read_image
from workbench.runs.folder import Run, write_file
from workbench.runs.records import ImageRecord
from workbench.runs.training import train_phase
from workbench.runs.work import Watch
from workbench.samples import Sample, file_sha256
from workbench.universals import FILE, READ_SIDE, Universal


def trained(method: UniversalMethod, split: Split, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
    def publish(levels: Tensor) -> None:
        universal = Universal(method.delta(levels).cpu().numpy(), method.recipe.model.resample)
        write_file(run.folder / FILE, universal.to_bytes())

    yield Status("Starting the training")
    done = yield from train_phase(run, method, watch, publish)
    run.manifest.unreadable += split.unreadable + method.unreadable
    yield from applied(Universal.read(run.folder), split.test, run, watch, method.recipe.per_step)
    return done


def applied(
    universal: Universal, samples: Sequence[Sample], run: Run, _: Watch, prompts_per_step: int | None = None
) -> Generator[Status, None, bool]:
    training = run.manifest.training
    for place, sample in enumerate(samples):
        yield Status("Perturbing the pictures", place / len(samples))
        try:
            clean, adversarial = map(png_bytes, universal.apply(read_image(sample.path, READ_SIDE)))
        except InputError as error:
            run.manifest.unreadable.append(str(error))
            continue
        record = ImageRecord(
            stem=sample.stem,
            source=sample.name,
            sha256=file_sha256(sample.path),
            ended=training.ended if training else "steps",
            steps=training.steps if training else 0,
            batch_size=1,
            prompts_per_step=prompts_per_step,
            seconds=0,
        )
        put(run, record, clean, adversarial)
    return True


def copied(earlier: Run, run: Run, _: Watch) -> Generator[Status, None, bool]:
    yield Status("Copying the images")
    for record in earlier.records():
        files = earlier.clean(record.stem), earlier.adversarial(record.stem)
        put(run, record.model_copy(update={"verdict": None}), *(file.read_bytes() for file in files))
    return True


def put(run: Run, record: ImageRecord, clean: bytes, adversarial: bytes) -> None:
    """Keep a verdict only while its image stays the same."""
    file = run.adversarial(record.stem)
    if (earlier := run.record(record.stem)) and file.read_bytes() == adversarial:
        record = record.model_copy(update={"verdict": earlier.verdict})
    elif earlier:
        run.save_record(earlier.model_copy(update={"verdict": None}))
    write_file(run.clean(record.stem), clean)
    write_file(file, adversarial)
    run.save_record(record)
