"""Attacks on real weights, checked by the snippet that users are given."""

import pytest
import torch
from support import CAT, run_snippet

import workbench
from workbench import paths
from workbench.attacks.base import Subject
from workbench.attacks.presets import resolve
from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.method import prepare
from workbench.engine.loop import optimise
from workbench.images import read_image
from workbench.models.loading import wait_for
from workbench.runs.reproduce import snippet
from workbench.samples import find_samples


def printed_by_snippet(run):
    (record,) = run.records()
    return run_snippet(snippet(run.manifest, record.verdict, f"adversarial/{record.stem}.png"), run.folder)


@pytest.mark.parametrize("model", ["resnet18", "microsoft/resnet-50"])
@pytest.mark.parametrize("fit", ["stock", "squash"])
def test_a_classifier_is_fooled_by_the_saved_file(model, fit):
    run = workbench.classifier(CAT, model, target="toaster", eps=4, fit=fit)
    verdict = run.record("cat").verdict
    assert verdict.distortion.linf == 4
    assert read_image(run.adversarial("cat")).size == ((224, 224) if fit == "squash" else (451, 300))
    assert printed_by_snippet(run) == [f"class 859: {verdict.target.probability:.1%}"]


def test_a_batch_can_mix_sizes(tmp_path):
    for number, size in enumerate([(300, 120), (100, 400), (224, 224)]):
        read_image(CAT).resize(size).save(tmp_path / f"{number}.png")
    run = workbench.classifier(tmp_path, "resnet18", target=859, norm="l2", eps=4)
    assert [(record.batch_size, record.verdict.trials[0].adversarial) for record in run.records()] == [
        (3, "toaster")
    ] * 3
    assert all(record.verdict.distortion.l2 <= 4 for record in run.records())


def test_blip_changes_its_answers(tmp_path):
    (tmp_path / "validation.txt").write_text("Which animal is it?\nWhat colour is it?\n")
    (tmp_path / "test.csv").write_text("".join((paths.PROMPTS / "test.csv").read_text().splitlines(True)[::4]))
    prompts = {"validation_prompts": tmp_path / "validation.txt", "test_prompts": tmp_path / "test.csv"}
    run = workbench.vlm(CAT, "blip-vqa", untargeted=True, steps=3, prompts_per_step=4, **prompts)
    trials = run.record("cat").verdict.trials
    assert run.summary.asr.rate > 0.5
    assert all(trial.success == (trial.clean != trial.adversarial) for trial in trials)
    lines = printed_by_snippet(run)
    assert len(lines) == 4
    assert set(lines) <= {f"{trial.prompt} -> {trial.adversarial}" for trial in trials}


def test_cropa_moves_the_prompt_against_the_image():
    settings = resolve(VlmSettings, {"images": CAT, "model": "blip-vqa", "preset": "cropa", "prompt_count": 1})
    settings = settings.model_copy(update={"shift_every": 2, "steps": 2, "shift_step": 0.001})
    method = wait_for(prepare(settings, find_samples(settings.images)))
    attack, _ = method.assemble([Subject(method.samples[0], read_image(CAT), 0)])
    (prompt,) = [prompt.text for prompt in method.recipe.papers.prompts.train]
    sizes = [attack.rival.of([prompt])[prompt].abs().max().item() for _ in optimise(attack)]
    assert sizes == [0, 0, pytest.approx(0.001)]

    def loss(shifts):
        answer = method.model.as_answer("unknown")
        logits = method.model.logits(attack.objective.seen, [prompt], [answer], shifts).answers
        return torch.nn.functional.cross_entropy(logits, torch.tensor(answer))

    assert loss(attack.rival.of([prompt])) > loss(None)
