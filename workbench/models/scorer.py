"""CLIP and SigLIP, as measures of how much a picture is like a text."""

from collections.abc import Sequence

import torch
from PIL import Image

from workbench.errors import InputError
from workbench.models.checkpoints import Checkpoint
from workbench.models.device import Hardware
from workbench.models.pretrained import complete_model


class Scorer:
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        from transformers import AutoModel, AutoProcessor

        if checkpoint.config.get("model_type") not in ("clip", "siglip", "siglip2"):
            raise InputError(f"'{checkpoint.source}' is not a CLIP or SigLIP model.")
        # It runs twice a picture, so it stays on the CPU and leaves the card to the model under attack.
        self._model = complete_model(AutoModel, checkpoint, "a CLIP or SigLIP model", dtype=torch.float32)
        self._processor = AutoProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)

    @torch.no_grad()
    def scores(self, images: Sequence[Image.Image], text: str) -> list[float]:
        """100 times the cosine between each picture and the text. SigLIP was trained on fully padded texts."""
        length = self._model.config.text_config.max_position_embeddings
        inputs = self._processor(
            text=[text],
            images=list(images),
            padding="max_length",
            truncation=True,
            max_length=length,
            return_tensors="pt",
        )
        output = self._model(**inputs)
        return list((100 * torch.cosine_similarity(output.image_embeds, output.text_embeds)).tolist())
