"""Each family's twin, tuned path and batched judge, held to the stock processor, forward pass and `generate`."""

import pytest
import torch
from support import CAT
from torch.nn import functional as F

from workbench import InputError
from workbench.images import read_image
from workbench.models.twin import to_tensor

PROMPTS = ["What is this?", "What is the colour of the animal's eyes?", "Describe it.", "What is that?"]


@pytest.fixture(scope="module", params=["smolvlm-single", "blip-vqa"])
def model(request, vlm):
    return vlm(request.param)


@pytest.fixture(scope="module")
def cat():
    return read_image(CAT)


@pytest.fixture(scope="module")
def seen(model, cat):
    return model.stock_see(cat)


def stock_inputs(model, image, prompt):
    if model.identity.family != "blip":
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
        prompt = model.processor.apply_chat_template([message], add_generation_prompt=True)
    return model.processor(images=[image], text=prompt, return_tensors="pt")


def stock_answer(model, image, prompt, tokens):
    inputs = stock_inputs(model, image, prompt)
    output = model.stock.generate(**inputs, max_new_tokens=tokens, do_sample=False)[0]
    start = 0 if model.identity.family == "blip" else inputs.input_ids.shape[1]
    return model.processor.decode(output[start:], skip_special_tokens=True).strip()


def stock_logits(model, image, prompt, answer):
    inputs = stock_inputs(model, image, prompt)
    if model.identity.family != "blip":
        ids = torch.cat([inputs.input_ids, torch.tensor([answer[:-1]])], 1)
        return model.stock(input_ids=ids, pixel_values=inputs.pixel_values).logits[0, -len(answer) :]
    caught = []
    with model.stock.text_decoder.cls.register_forward_hook(lambda _, __, logits: caught.append(logits[0])):
        model.stock(**inputs, decoder_input_ids=torch.tensor([[model.stock.decoder_start_token_id, *answer[:-1]]]))
    return caught[0]


@pytest.mark.parametrize("name", ["smolvlm-single", "smolvlm", "blip-vqa"])
@pytest.mark.parametrize("size", [(451, 300), (130, 999), (1, 1), (1024, 2)])
def test_the_twin_matches_the_stock_processor(vlm, cat, name, size):
    model, image = vlm(name), cat.resize(size)
    twin, stock = model.twin(to_tensor(image)[None]), model.stock_pixels(image)
    assert twin.shape == stock.shape
    levels = (twin - stock).abs() * 255 / model.normalise.matrix.max()
    assert levels.mean() < 0.5
    assert levels.max() < (5 if name == "smolvlm" else 3.1)  # The stock one rounds and clips after each resize.


def test_packed_logits_match_the_stock_forward_pass(model, cat, seen):
    prompts, answers = PROMPTS[:2], [model.as_answer(text) for text in ("unknown", "I am sorry")]
    expected = torch.cat([stock_logits(model, cat, *pair) for pair in zip(prompts, answers, strict=True)])
    assert torch.allclose(model.logits(seen, prompts, answers).answers, expected, atol=2e-3)


def test_the_tuned_vision_pass_matches_the_stock_one(model, cat, seen, monkeypatch):
    monkeypatch.setattr(model, "twin", lambda _: model.stock_pixels(cat))
    answers = [model.as_answer("unknown")] * len(PROMPTS)
    tuned = model.logits(model.see(to_tensor(cat)[None]), PROMPTS, answers).answers
    assert torch.allclose(tuned, model.logits(seen, PROMPTS, answers).answers, atol=2e-3)


def test_batched_answers_match_generate_one_at_a_time(model, cat, seen, monkeypatch):
    expected = [stock_answer(model, cat, prompt, 8) for prompt in PROMPTS[:2]]
    assert "cat" in expected[0].lower()
    monkeypatch.setattr(model, "prompts_at_once", lambda _: 2)
    assert model.answers(seen, [*PROMPTS[:2], PROMPTS[0]], 8) == [*expected, expected[0]]


def test_a_shift_touches_its_own_prompt_alone(model, seen):
    prompts, answers = [PROMPTS[0], PROMPTS[3]], [model.as_answer("unknown")] * 2
    shifts = {prompt: torch.zeros(model.prompt_shape(prompt)) for prompt in prompts}
    shifts[prompts[0]] = 0.25 * torch.randn(model.prompt_shape(prompts[0])).sign()
    change = (
        (model.logits(seen, prompts, answers, shifts).answers - model.logits(seen, prompts, answers).answers)
        .abs()
        .chunk(2)
    )
    assert change[0].max() > 0.5
    assert change[1].max() < 2e-3


def test_the_weights_are_frozen_and_shared(model):
    assert not any(parameter.requires_grad for parameter in model.tuned.parameters())
    assert {p.data_ptr() for p in model.tuned.parameters()} == {p.data_ptr() for p in model.stock.parameters()}


def test_tiles(vlm, tiny, cat, monkeypatch):
    """The stock processor cuts this strip into two tiles and a whole view, of which all but one are recomputed here."""
    model, strip = vlm(str(tiny("smolvlm"))), cat.resize((400, 90))
    monkeypatch.setattr("workbench.models.families.smolvlm._BYTES_PER_TILE", 2**60)
    stock = model.stock_see(strip)
    assert (stock.ids == model.stock.config.image_token_id).sum() == 3
    assert model.answers(stock, PROMPTS[:2], 5)[0] == stock_answer(model, strip, PROMPTS[0], 5)
    x = to_tensor(strip)[None].requires_grad_()
    tuned = model.see(x)
    assert torch.equal(tuned.ids, stock.ids)
    assert F.cosine_similarity(tuned.states, stock.states).mean() > 0.99
    last_view = tuned.states[tuned.ids == model.image_token][-1]
    assert torch.autograd.grad(last_view.sum(), x)[0].abs().mean() > 0


def test_text_that_a_model_cannot_take(vlm):
    with pytest.raises(InputError, match="cannot say it"):
        vlm("blip-vqa").spellings("🙂")
    with pytest.raises(InputError, match="reserves"):
        vlm("smolvlm-single").check_prompts(["What is in <image>?"])
