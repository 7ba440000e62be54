"""One adapter for each family of vision-language models, by the checkpoint's `model_type`."""

from workbench.models.families.blip import Blip
from workbench.models.families.blip2 import Blip2, InstructBlip
from workbench.models.families.idefics import Idefics
from workbench.models.families.llava import Llava
from workbench.models.families.qwen import Qwen
from workbench.models.families.smolvlm import SmolVlm
from workbench.models.vlm import Vlm

FAMILIES: dict[str, type[Vlm]] = {
    "idefics3": SmolVlm,
    "smolvlm": SmolVlm,
    "blip": Blip,
    "blip-2": Blip2,
    "instructblip": InstructBlip,
    "llava": Llava,
    "idefics": Idefics,
    "qwen2_5_vl": Qwen,
}
