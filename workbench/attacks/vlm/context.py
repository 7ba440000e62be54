"""What comes with a prompt: worked examples before it, and questions that belong to one picture."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workbench.attacks.vlm.prompts import Prompt, check_length
from workbench.errors import InputError
from workbench.images import read_image
from workbench.models.vlm import Shot
from workbench.samples import Sample
from workbench.tables import read_table, read_text

_SHOT_SIDE = 384
MAX_QUESTIONS = 1000


def read_shots(path: Path, for_training: int, for_judging: int) -> tuple[list[Shot], list[Shot]]:
    """Training takes the table's first rows and the judge its last, so that they share none."""
    if not for_training + for_judging:
        return [], []
    rows = read_table(path, "image", "question", "answer")
    if len(rows) < for_training + for_judging:
        raise InputError(
            f"'{path.name}' has {len(rows)} examples; training needs {for_training} and the judge {for_judging} more."
        )
    shots = []
    for row in rows[:for_training] + rows[len(rows) - for_judging :]:
        if not row["question"] or not row["answer"]:
            raise InputError(f"In '{path.name}', the example for '{row['image']}' lacks its question or its answer.")
        check_length(row["question"] + row["answer"])
        image = read_image(path.parent / row["image"].replace("\\", "/"), _SHOT_SIDE)
        shots.append(Shot(image, *(" ".join(row[name].split()) for name in ("question", "answer"))))
    return shots[:for_training], shots[for_training:]


def read_questions(path: Path | None, samples: Sequence[Sample]) -> dict[str, list[Prompt]]:
    """Each picture's own questions, from VQAv2's JSON or from a table of image and question."""
    if path is None:
        return {}
    asked = defaultdict(list)
    for image, question in _pairs(path):
        asked[image.casefold()].append(" ".join(question.split()))
    found = {}
    for sample in samples:
        stem = sample.path.stem.casefold()
        coco = re.fullmatch(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)", stem)
        texts = asked.get(sample.path.name.casefold()) or asked.get(stem) or asked.get(coco[1] if coco else stem, [])
        own = {prompt.key: prompt for prompt in (Prompt("specific", text) for text in texts) if prompt.key}
        if len(own) > MAX_QUESTIONS:
            raise InputError(f"'{path.name}' has more than {MAX_QUESTIONS} questions for '{sample.path.name}'.")
        for prompt in own.values():
            check_length(prompt.text)
        found[sample.stem] = list(own.values())
    if not any(found.values()):
        raise InputError(f"'{path.name}' has no question for any of the pictures, such as '{samples[0].path.name}'.")
    return found


def _pairs(path: Path) -> list[tuple[str, str]]:
    if path.suffix.lower() != ".json":
        return [(row["image"], row["question"]) for row in read_table(path, "image", "question")]
    try:
        return [(str(row["image_id"]), str(row["question"])) for row in json.loads(read_text(path))["questions"]]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"'{path.name}' is not a VQAv2 questions file, with an image_id for each question.") from error
