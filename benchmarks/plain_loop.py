"""The cross-prompt loop as it was published: the stock fp32 model, one prompt and one sign step at a time."""

import random
import time
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import fmean
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from workbench.models.twin import to_image, to_tensor
from workbench.models.vlm import Vlm

_UNFROZEN_EVERY = 4


class PlainLoop:
    """Takes the steps of the loop, and says how long they take with weights frozen and not.

    Freezing changes no step, only its cost. So each step is taken once, every fourth with the weights
    collecting gradients, and a variant's time is its mean cost times the number of steps.
    """

    def __init__(
        self,
        model: Vlm,
        image: Image.Image,
        prompts: Sequence[str],
        target: str,
        eps: float,
        always_frozen: bool = False,
    ) -> None:
        self.model, self.image, self.prompts, self.eps = model, image, prompts, eps
        self._always_frozen = always_frozen
        self.answer = model.as_answer(target)
        self._seconds: dict[bool, list[float]] = {True: [], False: []}
        self._ids = {prompt: self._prompt_ids(prompt) for prompt in prompts}

    def step_seconds(self, frozen: bool) -> float:
        return fmean(self._seconds[frozen])

    def halved_step_seconds(self) -> float:
        """What a step would cost with frozen weights under bf16 autocast."""
        x, seconds = to_tensor(self.image)[None].to(self.model.hardware.device).requires_grad_(), []
        for prompt in self.prompts[:3]:
            began = time.perf_counter()
            with torch.autocast(x.device.type, torch.bfloat16):
                loss = self._loss(x, prompt)
            torch.autograd.grad(loss, x)[0].cpu()
            seconds.append(time.perf_counter() - began)
        return fmean(seconds[1:])

    def images(self) -> Iterator[Image.Image]:
        """Yield the image after each step, rounded as a file would hold it."""
        x = to_tensor(self.image)[None].to(self.model.hardware.device)
        noise = torch.rand(x.shape, generator=torch.Generator().manual_seed(0)).to(x.device)
        delta, draw = (2 * noise - 1) * self.eps, random.Random(0)
        for step in count(1):
            frozen = self._always_frozen or step % _UNFROZEN_EVERY != 2
            self.model.stock.requires_grad_(not frozen)
            began = time.perf_counter()
            delta = ((x + delta).clamp(0, 1) - x).requires_grad_()
            self._loss(x + delta, draw.choice(self.prompts)).backward()
            assert delta.grad is not None
            delta = (delta.detach() - delta.grad.sign() / 255).clamp(-self.eps, self.eps)
            levels = ((x + delta).clamp(0, 1)[0] * 255).round().cpu()
            self._seconds[frozen].append(time.perf_counter() - began)
            self.model.stock.requires_grad_(False).zero_grad()
            yield to_image(levels)

    def _prompt_ids(self, prompt: str) -> Tensor:
        processor = self.model.processor
        if self.model.identity.family != "blip":
            message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
            prompt = processor.apply_chat_template([message], add_generation_prompt=True)
        ids: Tensor = processor(images=[self.image], text=prompt, return_tensors="pt").input_ids
        return ids.to(self.model.hardware.device)

    def _loss(self, x: Tensor, prompt: str) -> Tensor:
        stock: Any = self.model.stock
        ids = self._ids[prompt]
        if self.model.identity.family == "blip":
            labels = ids.new_tensor([[stock.decoder_start_token_id, *self.answer]])
        else:
            labels = torch.cat([torch.full_like(ids, -100), ids.new_tensor([self.answer])], 1)
            ids = torch.cat([ids, ids.new_tensor([self.answer])], 1)
        loss: Tensor = stock(input_ids=ids, pixel_values=self.model.twin(x), labels=labels).loss
        return loss
