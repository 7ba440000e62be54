"""How to get a result again: the command that repeats it, and stock code that checks it."""

import shlex

from workbench.attacks.fields import fields_of
from workbench.attacks.presets import changes
from workbench.attacks.settings import Settings
from workbench.judge.verdicts import Asking, Verdict, VlmVerdict
from workbench.models.identity import Identity
from workbench.runs.records import Manifest

_ALWAYS = ("images", "model", "surrogates", "victims", "target", "concept", "direction", "preset", "eps", "size")
# For stored verdicts that do not say how they asked.
_FIRST_WAYS_OF_ASKING = {
    "blip": Asking(template="\0", end_tokens=[102], pictures=0),
    "smolvlm": Asking(
        template="<|im_start|>User:<image>\0<end_of_utterance>\nAssistant:", end_tokens=[49279], pictures=0
    ),
}


def command_line(settings: Settings) -> str:
    values = {name: value for name, value in settings if name in _ALWAYS and value} | changes(settings)
    words = ["workbench", settings.kind]
    for field in fields_of(type(settings)):
        value = values.get(field.name)
        if (
            field.name not in values
            or field.name in ("out", "estimate")
            or (field.name in ("target", "preset") and not value)
        ):
            continue
        value = "" if value is None else value
        if field.type is bool:
            words.append(field.flag if value else f"--no-{field.flag[2:]}")
        else:
            words += [f"{field.flag}={value}"] if str(value).startswith("-") else [field.flag, str(value)]
    return shlex.join(words)


def snippet(manifest: Manifest, verdict: Verdict, file: str) -> str | None:
    """Python that puts `file` to the stock model and uses nothing from this package."""
    if isinstance(verdict, VlmVerdict):
        return None if "defence" in manifest.model.processor else _vlm(manifest.model, verdict, file)
    return classifier_snippet(manifest.model, manifest.settings["fit"] == "squash", file)


def classifier_snippet(model: Identity, squash: bool, file: str) -> str | None:
    write = {"timm": _timm, "transformers": _transformers, "ultralytics": _yolo}.get(model.library)
    return write(model, squash, file) if write and "defence" not in model.processor else None


def _print_top(model: Identity, logits: str) -> str:
    both = "logits.new_tensor([0, logits.item()])" if model.single_logit else "logits"
    shown = "print(f'class {probabilities.argmax()}: {probabilities.max():.1%}')"
    return f"logits = {logits}\nprobabilities = {both}.softmax(0)\n{shown}"


def _origin(model: Identity) -> str:
    revision = f", revision={model.revision!r}" if model.revision else ""
    return f"weights = dict(pretrained_model_name_or_path={model.source!r}{revision})"


def _vlm(model: Identity, verdict: VlmVerdict, file: str) -> str:
    prompts = "".join(f"    {prompt!r},\n" for prompt in {t.task: t.prompt for t in reversed(verdict.trials)}.values())
    changed = "".join(f", {name}={value!r}" for name, value in model.processor.items())
    asking = verdict.asking or _FIRST_WAYS_OF_ASKING["blip" if model.family == "blip" else "smolvlm"]
    loader = "BlipForQuestionAnswering" if model.family == "blip" else "AutoModelForImageTextToText"
    ending = ", eos_token_id=ends" * (model.family != "blip")  # BLIP passes its own.
    pictures = [*(f"shots/{number}.png" for number in range(asking.pictures)), file]
    before, after = asking.template.split("\0")
    given = "images=images, text=text"
    if model.family == "idefics":
        given = "text=[[part for pair in zip([None, *images], text.split(marker)) for part in pair if part]]"
    marker = "marker = '<fake_token_around_image><image><fake_token_around_image>'\n" * (model.family == "idefics")
    return f"""\
import torch
from PIL import Image
from transformers import AutoProcessor, {loader}

{_origin(model)}
processor = AutoProcessor.from_pretrained(**weights{changed})
model = {loader}.from_pretrained(**weights, dtype=torch.{model.judge_dtype})
images = [Image.open(name) for name in {pictures!r}]
{marker}ends = {asking.end_tokens}
greedy = dict(do_sample=False, num_beams=1, max_new_tokens={verdict.max_tokens}{ending})

for prompt in [
{prompts}]:
    text = {" + ".join(filter(None, [before and repr(before), "prompt", after and repr(after)]))}
    inputs = processor({given}, return_tensors='pt').to(model.dtype)
    output = model.generate(**inputs, **greedy)[0].tolist()
    asked = inputs.input_ids[0].tolist()
    answer = [token for token in output[len(asked) * (output[: len(asked)] == asked) :] if token not in ends]
    print(prompt, '->', processor.decode(answer, skip_special_tokens=True).strip())
"""


def _timm(model: Identity, squash: bool, file: str) -> str:
    name = f"hf-hub:{model.source}@{model.revision}" if model.revision else f"local-dir:{model.source}"
    config = "timm.data.resolve_model_data_config(model)" + (" | {'crop_pct': 1.0}" if squash else "")
    return f"""\
import timm
from PIL import Image

model = timm.create_model({name!r}, pretrained=True).eval()
transform = timm.data.create_transform(**{config})

{_print_top(model, f"model(transform(Image.open({file!r}))[None])[0]")}
"""


def _transformers(model: Identity, squash: bool, file: str) -> str:
    uncropped = ", do_resize=False, do_center_crop=False" if squash else ""
    return f"""\
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

{_origin(model)}
processor = AutoImageProcessor.from_pretrained(**weights)
model = AutoModelForImageClassification.from_pretrained(**weights, dtype=torch.float32)

inputs = processor(Image.open({file!r}), return_tensors='pt'{uncropped})
{_print_top(model, "model(**inputs).logits[0]")}
"""


def _yolo(model: Identity, squash: bool, file: str) -> str:
    """A squashed picture has the input's size, so `predict` leaves it as it is."""
    return f"""\
from PIL import Image
from ultralytics import YOLO

(result,) = YOLO({model.source!r}).predict(Image.open({file!r}), verbose=False)
print(f'class {{result.probs.top1}}: {{result.probs.top1conf:.1%}}')
"""
