"""Exactly which weights and processor a result belongs to."""

from typing import Any, Literal, Self

from pydantic import BaseModel

Library = Literal["timm", "torchvision", "transformers", "ultralytics", "module", "function"]


class Identity(BaseModel, frozen=True):
    library: Library
    source: str
    """A Hugging Face id, a folder, a YOLO file, a module's class, or a function."""
    revision: str | None = None
    """The commit on Hugging Face."""
    sha256: str | None = None
    """Of the weights, where there is no commit to name them."""
    processor: dict[str, Any] = {}
    """Departures from the stock processor."""
    family: str | None = None
    """A vision-language model's `model_type`."""
    judge_dtype: str = "float32"
    single_logit: bool = False
    """The model gives only the second class's lead over the first."""

    def behind(self, defence: object) -> Self:
        return self.model_copy(update={"processor": self.processor | {"defence": str(defence)}})
