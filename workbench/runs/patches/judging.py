"""Putting a saved patch on each test picture, and summing up."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.events import Status
from workbench.images import png_bytes, read_image
from workbench.judge.patch import Aim, PatchJudge
from workbench.judge.statistics import Rate, success_rate
from workbench.judge.verdicts import PatchTrial
from workbench.runs.folder import Run, write_file, write_json
from workbench.runs.records import Example, PatchResult, PatchSummary, TrialsRecord
from workbench.runs.table import write_csv
from workbench.samples import Sample, file_sha256

_EXAMPLES = 5
_MAX_SIDE = 1024


class _Outcome(NamedTuple):
    success: bool
    already: bool


@dataclass
class Trials:
    samples: list[Sample]
    placements: int
    sweeps: int
    seen: int = 0
    _judged: list[str] = field(default_factory=list)
    """The pictures that have a record for the patch as it now is."""

    def make(self, run: Run, judge: PatchJudge, stop: Callable[[int], bool]) -> Generator[Status, None, bool]:
        """Judge the pictures that have not met this very patch yet. `stop` is told how many have."""
        patch, count, self._judged = file_sha256(run.patch), len(self.samples), []
        for place, sample in enumerate(self.samples):
            if stop(len(self._judged)):
                return False
            yield Status("Judging the saved patch with the stock model", place / count if place else None)
            try:
                source = file_sha256(sample.path)
                earlier = _record(run, sample.stem)
                if earlier and (earlier.sha256, earlier.patch_sha256) == (source, patch):
                    self._judged.append(sample.stem)
                    continue
                picture = read_image(sample.path, _MAX_SIDE)
            except InputError as error:
                run.manifest.unreadable.append(str(error))
                continue
            # The breakdown's trials are spread evenly over the pictures.
            sweeps = (place + 1) * self.sweeps // count - place * self.sweeps // count
            trials: list[PatchTrial] = []
            for trial, scene in judge.trials(picture, sample.stem, self.placements, sweeps):
                if self._is_example(place, len(trials), trial):
                    write_file(run.folder / "examples" / f"{sample.stem}-{len(trials)}.png", png_bytes(scene))
                trials.append(trial)
            record = TrialsRecord(
                stem=sample.stem, source=sample.path.name, sha256=source, patch_sha256=patch, trials=trials
            )
            write_json(run.folder / "trials" / f"{sample.stem}.json", record)
            self._judged.append(sample.stem)
        return True

    def _is_example(self, place: int, number: int, trial: PatchTrial) -> bool:
        """The first placements on the first pictures, however they turned out."""
        plain = not (trial.model or trial.control or trial.sweep)
        return plain and place + number // 2 * len(self.samples) < _EXAMPLES

    def _trials(self, run: Run) -> Iterator[tuple[str, int, PatchTrial]]:
        for stem in self._judged:
            if record := _record(run, stem):
                yield from ((stem, number, trial) for number, trial in enumerate(record.trials))

    def conclude(self, run: Run, aims: Sequence[Aim], side: int) -> None:
        write_csv(
            run.folder / "results.csv",
            (
                {"image": stem, **trial.model_dump(), "model": aims[trial.model].model.identity.source}
                for stem, _, trial in self._trials(run)
            ),
        )
        groups: dict[tuple[int | None, str], dict[Hashable, dict[str, list[_Outcome]]]]
        groups = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        places, examples = {sample.stem: place for place, sample in enumerate(self.samples)}, []
        for stem, number, trial in self._trials(run):
            group = trial.sweep or ("control" if trial.control else "asr")
            key = {"size": trial.side, "angle": round(trial.angle), "position": (trial.y, trial.x)}.get(group)
            for model in (trial.model, None):
                groups[model, group][key][stem].append(_Outcome(trial.success, trial.already))
            if self._is_example(places[stem], number, trial):
                examples.append(Example(name=f"{stem}-{number}", trial=trial))

        def rates(model: int | None, group: str) -> dict[Any, Rate]:
            return {key: success_rate(images.values()) for key, images in groups[model, group].items()}

        def result(number: int, aim: Aim) -> PatchResult:
            cells = groupby(rates(number, "position").items(), lambda cell: cell[0][0])
            return PatchResult(
                target=aim.target,
                target_name=aim.model.classes.names[aim.target],
                asr=rates(number, "asr")[None],
                control=rates(number, "control")[None],
                by_size=rates(number, "size"),
                by_angle=rates(number, "angle"),
                by_position=[[rate for _, rate in row] for _, row in cells],
            )

        if self._judged:
            run.manifest.summary = PatchSummary(
                kind="patch",
                images=len(self._judged),
                seen=self.seen,
                side=side,
                asr=rates(None, "asr")[None],
                control=rates(None, "control")[None],
                by_model=[result(number, aim) for number, aim in enumerate(aims)],
                examples=examples,
            )


def _record(run: Run, stem: str) -> TrialsRecord | None:
    path = run.folder / "trials" / f"{stem}.json"
    return TrialsRecord.model_validate_json(path.read_bytes()) if path.exists() else None
