"""Whether this process runs in a Hugging Face Space, and on its shared cards."""

import os


def in_a_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
