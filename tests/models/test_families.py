"""The contract that every family meets, on tiny checkpoints, against nothing but stock transformers."""

import pytest
import torch
import transformers
from support import CAT, noise_image, run_snippet
from tiny_vlms import BUILDERS
from torch.nn import functional as F

import workbench
from workbench.events import Progress
from workbench.images import read_image
from workbench.models.checkpoints import Checkpoint
from workbench.models.loading import _vlm
from workbench.models.taps import value_layers
from workbench.models.twin import to_tensor
from workbench.models.vlm import Shot
from workbench.runs.reproduce import snippet

PROMPTS = ["What is this?", "What is the colour of the animal's eyes?", "Describe it.", "What is that?"]
SHOTS = [Shot(noise_image(70, 90), "What is here?", "A cup"), Shot(noise_image(60, 60, 1), "Is it red?", "No")]

pytestmark = pytest.mark.parametrize("family", BUILDERS)


@pytest.fixture
def model(family, tiny, vlm):
    return vlm(str(tiny(family)))


@pytest.fixture(scope="module")
def cat():
    return read_image(CAT, 150)


def stock_inputs(family, processor, image, prompt, shots):
    """Each family's prompt, as its makers document it."""
    turns = [*shots, (image, prompt, None)]
    if family.startswith("idefics"):
        parts = []
        for picture, question, answer in turns:
            if family == "idefics":
                parts += [picture, f"Question: {question} Answer:" + f" {answer}\n" * bool(answer)]
            else:
                said = f" {answer}<end_of_utterance>\n" * bool(answer)
                parts += ["User:", picture, f"{question}<end_of_utterance>\nAssistant:{said}"]
        return processor(text=[parts], return_tensors="pt")
    if "blip" in family:
        form = "{} {}. " if family == "blip-vqa" else "Question: {} Answer: {}. "
        last = prompt if family == "blip-vqa" else f"Question: {prompt} Answer:"
        return processor(images=[image], text="".join(form.format(*s[1:]) for s in shots) + last, return_tensors="pt")
    messages = []
    for _, question, answer in turns:
        messages.append({"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]})
        messages += [{"role": "assistant", "content": [{"type": "text", "text": answer}]}] * bool(answer)
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    return processor(images=[turn[0] for turn in turns], text=text, return_tensors="pt")


def stock_logits(family, model, inputs, answer):
    """For every position, the answer's last."""
    said = torch.tensor([answer[:-1]])
    if family == "blip-vqa":
        caught = []
        with model.text_decoder.cls.register_forward_hook(lambda _, __, logits: caught.append(logits[0])):
            model(**inputs, decoder_input_ids=F.pad(said, (1, 0), value=model.decoder_start_token_id))
        return caught[0]
    if family.endswith("t5"):
        return model(**inputs, labels=torch.tensor([answer])).logits[0]
    inputs = dict(inputs, input_ids=torch.cat([inputs.input_ids, said], 1))
    for name in {"attention_mask", "image_attention_mask", "mm_token_type_ids"} & set(inputs):
        inputs[name] = torch.cat([inputs[name], *[inputs[name][:, -1:]] * said.shape[1]], 1)
    return model(**inputs).logits[0]


@pytest.mark.parametrize("size", [(150, 100), (61, 333), (30, 30)])
def test_the_twin_matches_the_stock_processor(family, model, cat, size):
    image = cat.resize(size)
    twin, stock = (
        model.twin(to_tensor(image)[None]),
        stock_inputs(family, model.processor, image, "Why?", []).pixel_values,
    )
    levels = (twin.flatten() - stock.flatten()).abs() * 255 / model.normalise.matrix.max()
    assert (levels.mean() < 0.5, levels.max() < 5) == (True, True)


@pytest.mark.parametrize("shots", [[], SHOTS], ids=["0-shot", "2-shot"])
def test_logits_and_answers_match_the_stock_model(family, model, cat, shots, monkeypatch):
    model = model.in_context(shots)
    inputs = [stock_inputs(family, model.processor, cat, prompt, shots) for prompt in PROMPTS]
    answers = [model.as_answer(text) for text in ("unknown", "I am sorry", "not sure", "unknown")]
    end = {"blip-vqa": "[SEP]", "blip2-opt": "\n", "idefics": "\n", "qwen": "<|im_end|>"}.get(family, "</s>")
    end = "<end_of_utterance>" if family in ("smolvlm", "idefics-instruct") else end
    assert model.tokenizer.decode(answers[0][-1]) == end
    assert model.text(answers[1]).lower() == "i am sorry"
    rows = [stock_logits(family, model.stock, *pair) for pair in zip(inputs, answers, strict=True)]
    expected = torch.cat([row[-len(answer) :] for row, answer in zip(rows, answers, strict=True)])
    seen = model.stock_see(cat)
    monkeypatch.setattr(model, "twin", lambda _: model.stock_pixels(cat))
    for vision_pass in (seen, model.see(to_tensor(cat)[None])):
        torch.testing.assert_close(model.logits(vision_pass, PROMPTS, answers).answers, expected, atol=2e-3, rtol=0)

    if model.predicts_everywhere:  # CIA's rows are the stock model's at the picture's tokens and the prompt's.
        found, ids = model.logits(seen, PROMPTS[:1], answers[:1], everywhere=True), inputs[0].input_ids[0]
        places = [int((rows[0] - row).abs().amax(1).argmin()) for row in (*found.image, *found.prompts)]
        image, own = ids[places].split([len(found.image), len(found.prompts)])
        assert (len(set(image.tolist())), model.text(own.tolist())) == (1, PROMPTS[0])
        assert places[len(image) - 1] == (ids == image[0]).nonzero().max()

    generated, ends = [], {} if family == "blip-vqa" else {"eos_token_id": model.end_tokens}
    for one in inputs:
        output = model.stock.generate(**one, max_new_tokens=6, do_sample=False, **ends)[0].tolist()
        generated.append(model.text(output[one.input_ids.shape[1] :] if model.predicts_everywhere else output))
    assert any(generated)
    assert model.answers(seen, PROMPTS, 6) == generated


def test_the_gradient_reaches_the_pixels_also_when_recomputed(family, tiny, cat, cpu):
    model = _vlm(Checkpoint(family, tiny(family)), cpu)
    answer, x = model.as_answer("unknown"), to_tensor(cat)[None].requires_grad_()
    shift = torch.zeros(model.prompt_shape(PROMPTS[0]), requires_grad=True)

    def gradients():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()) or t, lambda t: t):
            seen = model.see(x, [1])
            logits = model.logits(seen, PROMPTS[:1], [answer], {PROMPTS[0]: shift}).answers
        loss = F.cross_entropy(logits, torch.tensor(answer)) + seen.inside.values.mean()
        return torch.autograd.grad(loss, [x, shift]), sum(kept)

    plain, plain_memory = gradients()
    assert (plain[0][..., 40:60, 60:90].all(), plain[1].any(1).all()) == (True, True)
    assert (model.economise(), model.economise()) == (True, False)
    recomputed, memory = gradients()
    torch.testing.assert_close(recomputed, plain)
    assert memory < plain_memory


def test_value_vectors_are_what_attention_mixes(family, model, cat, monkeypatch):
    """With queries and keys that say nothing, a head's output is the mean of its value vectors."""
    vision = model.stock.get_submodule(model.vision_path)
    layer, shared = value_layers(vision)[1]
    attention = next(module for module in vision.modules() if layer in module.children())
    output = next(getattr(attention, name) for name in ("out_proj", "projection", "proj") if hasattr(attention, name))
    query, mixed = attention.q_proj if shared == 1 else layer, []
    with (
        query.register_forward_hook(lambda _, __, out: out * (torch.arange(out.shape[-1]) >= 32)),
        output.register_forward_pre_hook(lambda _, inputs: mixed.append(inputs[0].flatten(0, -2))),
    ):
        values = model.stock_see(cat, [1]).inside.values
    assert len(values) == 2
    torch.testing.assert_close(values.unflatten(1, (-1, 16)).mean(1).flatten(), mixed[0].mean(0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "auto"])
@pytest.mark.usefixtures("as_large")
def test_the_attack_lowers_the_loss_and_the_snippet_agrees(family, tiny, few_prompts, precision, monkeypatch):
    """Half precision goes the way of a large model: one copy of the weights."""
    monkeypatch.setattr("workbench.models.device._fastest_dtype", lambda _: torch.bfloat16)
    events, given = [], {"steps": 8, "max_side": 150, "answer_tokens": 4, "shots": int(precision == "fp32")}
    run = workbench.vlm(
        CAT, tiny(family), precision=precision, start="clean", on_event=events.append, **given, **few_prompts
    )
    losses = [event.loss for event in events if isinstance(event, Progress)]
    assert min(losses[1:]) < losses[0]
    assert (
        run.manifest.precision == run.manifest.model.judge_dtype == {"auto": "bfloat16", "fp32": "float32"}[precision]
    )
    if precision == "fp32":
        verdict = run.record("cat").verdict
        printed = "\n".join(run_snippet(snippet(run.manifest, verdict, "adversarial/cat.png"), run.folder))
        assert printed == "\n".join(f"{verdict.trials[0].prompt} -> {verdict.trials[0].adversarial}".splitlines())


def test_the_twin_matches_pillows_processor_too(family, tiny, model, cat, monkeypatch):
    """transformers takes that one with older releases of torchvision."""
    pillows = transformers.AutoImageProcessor.from_pretrained(tiny(family), backend="pil")
    monkeypatch.setattr(model.processor, "image_processor", pillows)
    assert (model.twin(to_tensor(cat)[None]) - model.stock_pixels(cat)).abs().max() < 0.05
