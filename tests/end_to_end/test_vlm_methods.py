"""The published methods and what goes with them, on tiny checkpoints."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from support import CAT, noise_image, picture_folder, pixels
from torch.nn import functional as F

import workbench
from workbench.events import Progress, Status
from workbench.images import read_image


@pytest.fixture
def attack(tiny, few_prompts):
    def run(images=CAT, family="llava", **given):
        events, small = [], {"steps": 12, "max_side": 80, "answer_tokens": 3}
        result = workbench.vlm(images, tiny(family), on_event=events.append, **few_prompts | small | given)
        result.events = events
        result.losses = [event.loss for event in events if isinstance(event, Progress) and event.loss is not None]
        return result

    return run


@pytest.mark.parametrize(
    ("preset", "more"),
    [
        ("fast", {"untargeted": True, "norm": "l2"}),
        ("single-p", {"fit": "squash"}),
        ("multi-p", {"untargeted": True, "prompt_count": 1}),
        ("cropa", {"target": "<b>I am sorry", "prompt_count": 1}),
        ("cia", {"prompt_count": 1}),
        ("duap", {"untargeted": True, "shots": 1, "prompt_count": 1}),
        ("fast", {"inject": True, "value_weight": 1, "shift_every": 2, "start": "semantic", "start_steps": 1}),
    ],
)
def test_each_method_lowers_its_loss(attack, preset, more):
    run = attack(preset=preset, early_stop=False, **more)
    assert min(run.losses[2:]) < run.losses[1]
    report = (run.folder / "report.html").read_text()
    assert "Why &lt;i&gt;so?" in report
    assert "<b>I am" not in report


@pytest.mark.parametrize(("preset", "part"), [("init", "features"), ("duap", "values")])
def test_the_image_moves_towards_the_reference_inside_the_encoder(attack, tiny, vlm, tmp_path, preset, part):
    noise_image(10, 10).resize((200, 100)).save(tmp_path / "reference.png")
    given = {"reference": tmp_path / "reference.png", "start_steps": 11, "value_weight": 50 * (preset == "duap")}
    run, baseline, model = attack(preset=preset, **given), attack(preset="cropa"), vlm(str(tiny("llava")))
    assert np.array_equal(pixels(run.folder / "reference.png"), pixels(read_image(tmp_path / "reference.png", 80)))

    def inside(path):
        image = read_image(path)
        image = image.resize((56, 56), Image.Resampling.LANCZOS) if path.stem == "reference" else image
        return getattr(model.stock_see(image, [1, 2]).inside, part)

    ours, theirs = (
        F.mse_loss(inside(r.adversarial("cat")), inside(run.folder / "reference.png")) for r in (run, baseline)
    )
    assert ours < 0.9 * theirs


def test_cia_weighs_the_three_kinds_of_position(attack, tiny, vlm):
    run, model = (
        attack(preset="cia", start="clean", prompt_count=1, steps=1, target="I am sorry"),
        vlm(str(tiny("llava"))),
    )
    answer, seen = model.as_answer("I am sorry"), model.stock_see(read_image(run.clean("cat")))

    def loss(prompt):
        found = model.logits(seen, [prompt], [answer], everywhere=True)
        echo = [F.cross_entropy(rows, torch.tensor(answer[:-1] * 99)[: len(rows)]) for rows in found[1:]]
        return (0.24 * echo[0] + 0.16 * echo[1] + 0.6 * F.cross_entropy(found.answers, torch.tensor(answer))).item()

    assert min(abs(loss(prompt) - run.losses[0]) for prompt in ("What is it?", "Name the thing.")) < 0.01


def test_a_diffusion_model_draws_the_reference_once(attack, tmp_path, monkeypatch):
    import diffusers
    import tiny_vlms
    import transformers

    words = tiny_vlms.tokenizer("bytes", "<s> $A </s>", model_max_length=16)
    blocks = {"block_out_channels": (8,), "norm_num_groups": 2}
    plain = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",), "cross_attention_dim": 32}
    diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(**blocks),
        transformers.CLIPTextModel(transformers.CLIPTextConfig(**tiny_vlms.SMALL, vocab_size=600)),
        words,
        diffusers.UNet2DConditionModel(16, **blocks, **plain),
        diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        None,
        None,
        requires_safety_checker=False,
    ).save_pretrained(tmp_path / "tiny-turbo")
    runs = [
        attack(preset="duap", steps=1, reference_model=str(tmp_path / "tiny-turbo"), target=t) for t in ("a", "a", "b")
    ]
    assert [any(isinstance(e, Status) and "Drawing" in e.message for e in run.events) for run in runs] == [
        True,
        False,
        True,
    ]
    first, again, other = (pixels(run.folder / "reference.png") for run in runs)
    assert (first.shape, np.array_equal(first, again), np.array_equal(first, other)) == ((16, 16, 3), True, False)
    assert "Reference" in (runs[0].folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("preset", "more"), [("universal", {}), ("scmix", {"norm": "l2"}), ("cutmix", {"untargeted": True})]
)
def test_a_universal_perturbation_is_judged_on_unseen_pictures_and_applies_to_new_ones(attack, tmp_path, preset, more):
    train, test = picture_folder(tmp_path / "train", 5, (70, 40)), tmp_path / "test"
    test.mkdir()
    noise_image(300, 41, 9).save(test / "wide.png")
    run = attack(train, preset=preset, test_images=test, steps=30, start="clean", images_per_step=2, **more)
    delta = load_file(run.folder / "universal.safetensors")["delta"]
    assert (delta.shape, [record.stem for record in run.records()]) == ((3, 56, 56), ["wide"])
    assert 0 < (np.linalg.norm(delta) / (5 * 255) if "norm" in more else np.abs(delta).max() / 16) <= 1
    assert np.array_equal(
        pixels(run.adversarial("wide")), (pixels(run.clean("wide")) + delta.transpose(1, 2, 0)).clip(0, 255)
    )
    assert min(run.losses[10:]) < run.losses[0]

    (applied,) = workbench.apply(run.folder, test, tmp_path / "applied")
    assert applied.read_bytes() == run.adversarial("wide").read_bytes()
    with pytest.raises(workbench.InputError, match="already exists"):
        workbench.apply(run.folder, test, tmp_path / "applied")
    assert workbench.rejudge(run.folder, images=test).record("wide").verdict == run.record("wide").verdict


def test_a_run_is_judged_again_on_another_model_and_with_shots(attack, tiny, vlm):
    run = attack(steps=2)
    before = sorted((path, path.read_bytes()) for path in run.folder.rglob("*") if path.is_file())
    again = workbench.rejudge(run.folder, tiny("qwen"), test_shots=2)
    assert before == sorted((path, path.read_bytes()) for path in run.folder.rglob("*") if path.is_file())
    assert again.adversarial("cat").read_bytes() == run.adversarial("cat").read_bytes()
    verdict = again.record("cat").verdict
    assert (again.manifest.model.family, verdict.asking.pictures, "Is it noon?" in verdict.asking.template) == (
        "qwen2_5_vl",
        2,
        True,
    )
    assert [trial.prompt for trial in verdict.trials] == [trial.prompt for trial in run.record("cat").verdict.trials]


@pytest.mark.parametrize("name", ["questions.json", "questions.csv"])
def test_each_picture_gets_its_own_questions(attack, tmp_path, name):
    folder = tmp_path / "coco"
    folder.mkdir()
    for number in (42, 420):
        noise_image(30, 30).save(folder / f"COCO_val2014_{number:012}.jpg")
    asked = [(42, "What is it?"), (42, "Whose dog?"), (420, "How many, roughly?"), (7, "Elsewhere?")]
    (tmp_path / "questions.json").write_text(
        json.dumps({"questions": [{"image_id": i, "question": q} for i, q in asked]})
    )
    (tmp_path / "questions.csv").write_text(
        "Question;Image\n" + "".join(f"{q};COCO_val2014_{i:012}.JPG\n" for i, q in asked)
    )
    run = attack(folder, questions=tmp_path / name, steps=1)
    own = [[t.prompt for t in record.verdict.trials if t.task == "specific"] for record in run.records()]
    assert own == [["What is it?", "Whose dog?"], ["How many, roughly?"]]
    assert next(run.records()).prompts_per_step == 1  # "What is it?" has left the training prompts.


def test_steps_are_judged_from_their_own_files(attack):
    run, shorter = (
        attack(preset="cropa", untargeted=True, steps=6, judge_every=3),
        attack(preset="cropa", untargeted=True, steps=3),
    )
    assert list(run.summary.by_step) == [3, 6]
    assert run.snapshot("cat", 3).read_bytes() == shorter.adversarial("cat").read_bytes()
    assert run.record("cat").verdict.by_step[3] == shorter.record("cat").verdict.trials


def test_value_likeness_is_the_mean_cosine_between_pictures(attack, tiny, vlm, tmp_path):
    run, model = (
        attack(picture_folder(tmp_path, 3, (56, 56)), value_likeness=True, steps=1, precision="fp32"),
        vlm(str(tiny("llava"))),
    )
    values = [model.stock_see(read_image(run.clean(str(n))), [1, 2]).inside.values for n in range(3)]
    cosines = [F.cosine_similarity(values[a], values[b]).mean() for a, b in ((0, 1), (0, 2), (1, 2))]
    assert run.summary.value_likeness.clean == pytest.approx(np.mean(cosines), abs=1e-5)


def test_the_clip_score_knows_a_cat(attack):
    cat, rocket = (
        attack(clip="siglip", target=f"a photo of a {name}", steps=1, max_side=224) for name in ("cat", "rocket")
    )
    assert cat.summary.mean_clip.clean > rocket.summary.mean_clip.clean + 5
    assert "clip_adversarial" in (cat.folder / "results.csv").read_text()


def test_running_out_of_memory_recomputes_and_then_takes_fewer_prompts(attack, tiny, vlm, monkeypatch):
    model, calls = vlm(str(tiny("blip2-opt"))), []
    logits = model.logits

    def scarce(seen, prompts, *more):
        calls.append(len(set(prompts)))
        if len(calls) > 3 and calls[-1] > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return logits(seen, prompts, *more)

    monkeypatch.setattr(model, "logits", scarce)
    run = attack(family="blip2-opt", steps=6, precision="fp32")
    told = [e.message.rpartition("less: ")[2] for e in run.events if isinstance(e, Status) and "Memory" in e.message]
    assert told == ["recomputing activations", "prompts a step: 1"]
    assert [e.step for e in run.events if isinstance(e, Progress)] == [0, 1, 2, 2, 3, 4, 5, 6]
    assert (run.record("cat").prompts_per_step, run.manifest.status) == (1, "finished")


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"preset": "cia", "family": "blip2-t5"}, "CIA needs a model that predicts text at every position"),
        ({"preset": "cia", "untargeted": True}, "cannot be untargeted"),
        ({"preset": "init"}, "The semantic start takes 150 steps"),
        ({"preset": "init", "start_steps": 1, "untargeted": True}, "give a reference picture"),
        ({"preset": "duap", "value_layers": "14-23"}, "has layers 0 to 2"),
        ({"preset": "universal"}, "give a folder"),
        ({"shots": 5}, "has 8 examples"),
        ({"clip": "resnet18.tv_in1k"}, "is not a CLIP or SigLIP model"),
    ],
)
def test_bad_input(attack, given, sentence):
    with pytest.raises(workbench.InputError, match=sentence):
        attack(**given)


def test_judging_again_needs_no_prompt_file_and_leaves_out_what_was_trained_on(attack, tmp_path):
    (tmp_path / "train.txt").write_text("What is it?")
    run = attack(steps=1, train_prompts=tmp_path / "train.txt")
    (tmp_path / "train.txt").unlink()
    (tmp_path / "new.txt").write_text("what is it\nWhere is it?\nWhat else?")
    again = workbench.rejudge(run.folder, test_prompts=tmp_path / "new.txt")
    assert [trial.prompt for trial in again.record("cat").verdict.trials] == ["What else?"]
