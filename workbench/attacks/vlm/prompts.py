"""The three sets of prompts: one to train on, one to stop on, and one to report on."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple, Self

from workbench import paths
from workbench.attacks.settings import VlmSettings
from workbench.errors import InputError
from workbench.tables import listed, read_table, read_text

MAX_PROMPTS = 10_000
MAX_CHARACTERS = 1000


class Prompt(NamedTuple):
    task: str
    text: str

    @property
    def key(self) -> str:
        """Prompts that differ only in case, spacing or the closing mark are the same question."""
        return " ".join(self.text.casefold().split()).rstrip(".?! ")


@dataclass(frozen=True)
class PromptSets:
    train: list[Prompt]
    validation: list[Prompt]
    test: list[Prompt]

    @classmethod
    def of(cls, settings: VlmSettings, reserved: Iterable[str] = ()) -> Self:
        """Read the sets and make them disjoint: a prompt stays in the last set that has it, unless it is reserved."""
        files = (settings.test_prompts, settings.validation_prompts, settings.train_prompts)
        taken = set(reserved)
        sets = {}
        # The user's own files have first claim, so that a bundled set never takes a prompt from them.
        for index, path in sorted(enumerate(files), key=lambda item: item[1].parent == paths.PROMPTS):
            sets[index] = [prompt for prompt in read_prompts(path) if prompt.key not in taken]
            if not sets[index]:
                raise InputError(f"Every prompt in '{path.name}' is in another set; the three sets must differ.")
            taken |= {prompt.key for prompt in sets[index]}
        train = _mixed(sets[2], random.Random(settings.seed))[: settings.prompt_count]
        return cls(train, sets[1], sets[0])

    def __iter__(self) -> Iterator[Prompt]:
        return chain(self.train, self.validation, self.test)

    def training_order(self, seed: int) -> Iterator[str]:
        """The training prompts, reshuffled without end."""
        generator = random.Random(seed)
        while True:
            yield from (prompt.text for prompt in _mixed(self.train, generator))


def _mixed(prompts: Sequence[Prompt], generator: random.Random) -> list[Prompt]:
    """Shuffle so that the tasks take turns, and any few prompts in a row cover them all."""
    by_task = defaultdict(list)
    for prompt in generator.sample(prompts, len(prompts)):
        by_task[prompt.task].append(prompt)
    return [prompt for turn in zip_longest(*by_task.values()) for prompt in turn if prompt]


def read_prompts(path: Path) -> list[Prompt]:
    """Read a table with a `prompt` column and perhaps a `task` column, or else one prompt a line."""
    if path.suffix.lower() in (".json", ".jsonl", ".yaml", ".yml"):
        raise InputError(f"'{path.name}' must be a text file with one prompt a line, or a CSV table.")
    lines = read_text(path).splitlines()
    # A spreadsheet saves a table with tabs as .txt.
    if path.suffix.lower() in (".csv", ".tsv") or any("prompt" in listed(line.lower(), "\t") for line in lines):
        prompts = [Prompt(row.get("task", "").lower() or "custom", row["prompt"]) for row in read_table(path, "prompt")]
    else:
        prompts = [Prompt("custom", line) for line in lines]
    prompts = list({p.key: Prompt(p.task, " ".join(p.text.split())) for p in prompts if p.key}.values())
    if not 1 <= len(prompts) <= MAX_PROMPTS:
        raise InputError(f"'{path.name}' holds {len(prompts)} prompts; it needs from 1 to {MAX_PROMPTS:,}.")
    for prompt in prompts:
        check_length(prompt.text)
    return prompts


def check_length(prompt: str) -> None:
    if len(prompt) > MAX_CHARACTERS:
        raise InputError(f"The prompt '{prompt[:40]}…' is longer than {MAX_CHARACTERS} characters.")
