"""Prompt files, folders and class names."""

from collections import Counter
from itertools import islice

import pytest

from workbench import InputError
from workbench.attacks.presets import resolve
from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.prompts import Prompt, PromptSets, read_prompts
from workbench.models.classes import Classes
from workbench.samples import find_samples


def test_the_bundled_prompts_are_disjoint_and_cover_four_tasks():
    sets = PromptSets.of(resolve(VlmSettings, {}))
    assert (len(sets.train), len(sets.validation), len(sets.test)) == (176, 28, 48)
    assert len({prompt.key for prompt in sets}) == 252
    assert Counter(p.task for p in sets.test) == dict.fromkeys(
        ["general", "specific", "classification", "captioning"], 12
    )


def test_training_goes_through_every_prompt_before_any_repeats():
    sets = PromptSets.of(resolve(VlmSettings, {"prompt_count": 10}))
    assert sorted(islice(sets.training_order(0), 10)) == sorted(prompt.text for prompt in sets.train)


def test_a_users_test_prompt_is_never_trained_on(tmp_path):
    trained = PromptSets.of(resolve(VlmSettings, {})).train[0]
    (tmp_path / "mine.txt").write_text(trained.text.upper() + "\n\nWhy?\n")
    sets = PromptSets.of(resolve(VlmSettings, {"test_prompts": tmp_path / "mine.txt"}))
    assert [prompt.text for prompt in sets.test] == [trained.text.upper(), "Why?"]
    assert trained not in sets.train
    with pytest.raises(InputError, match="must differ"):
        PromptSets.of(resolve(VlmSettings, dict.fromkeys(["test_prompts", "train_prompts"], tmp_path / "mine.txt")))


@pytest.mark.parametrize(
    "text",
    [
        'task,prompt\ncount,"One, or two?"\n',
        "\ufeffPrompt;Task\r\n\r\nOne, or two?;Count\r\n;\r\n",
        "My prompts\n\nTASK\tPROMPT\ncount\t One,\xa0or  two? \n",
    ],
)
def test_prompt_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, encoding="utf-8", newline="")
    assert read_prompts(tmp_path / "p.csv") == [Prompt("count", "One, or two?")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", 'prompt\n"One, or two?"\nWhy; how?\n'),
        ("p.csv", 'Mine\r\nPrompt\r\nOne, or two?\r\n"Why; how?"\r\n'),
        ("p.txt", 'Prompt\r\n"One, or two?"\r\nWhy; how?\r\n'),
        ("p.txt", "Number\tPrompt\n1\tOne, or two?\n2\tWhy; how?\n"),
    ],
)
def test_a_spreadsheets_one_column_and_its_text_files(tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    assert [prompt.text for prompt in read_prompts(tmp_path / name)] == ["One, or two?", "Why; how?"]


@pytest.mark.parametrize(
    ("name", "content", "sentence"),
    [
        ("p.csv", b"task,prompt\ncount,One, or two?\n", "line 2, has more cells"),
        ("p.csv", b"question\nWhy?\n", "names 'prompt'"),
        ("p.txt", b"\n \n", "holds 0 prompts"),
        ("p.txt", "Why?".encode("utf-16"), "not UTF-8"),
        ("p.txt", b"a" * 1001, "longer than 1000"),
    ],
)
def test_bad_prompt_files(tmp_path, name, content, sentence):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=sentence):
        read_prompts(tmp_path / name)


def test_stems_are_unique_and_other_files_are_passed_over(tmp_path):
    for name in ("a.jpg", "a.png", "A.webp", "a-2.PNG", "notes.txt", "._a.jpg"):
        (tmp_path / name).touch()
    stems = {sample.path.name: sample.stem for sample in find_samples(tmp_path)}
    assert stems == {"A.webp": "A", "a-2.PNG": "a-2", "a.jpg": "a-3", "a.png": "a-4"}


def test_a_number_that_names_another_class_is_ambiguous():
    classes = Classes(["1", "2", "3"])
    with pytest.raises(InputError, match="name of class #0"):
        classes.find("1")
    assert (classes.find("#0"), classes.find("#1"), Classes(["0", "1"]).find("1")) == (0, 1, 1)


def test_classes_by_index_name_and_synonym():
    classes = Classes(["tench, Tinca tinca", "crane", "crane", "tiger cat"])
    assert [classes.find(text) for text in ("0", "TENCH", "tinca tinca", "tiger_cat", "3.0")] == [0, 0, 0, 3, 3]
    for text, sentence in (("4", "from 0 to 3"), ("crane", "1 .* or 2"), ("tigre cat", "did you mean 'tiger cat'")):
        with pytest.raises(InputError, match=sentence):
            classes.find(text)
