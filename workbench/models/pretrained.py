"""Loading from transformers, with no remote code and no weights made up."""

from typing import Any

from workbench.errors import InputError
from workbench.models.checkpoints import Checkpoint


def complete_model(loader: Any, checkpoint: Checkpoint, kind: str, **how: Any) -> Any:
    """Load a frozen model. transformers would fill a missing head with random numbers: refuse that."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        model, report = loader.from_pretrained(
            checkpoint.folder, trust_remote_code=False, output_loading_info=True, **how
        )
    except ValueError as error:
        raise InputError(f"'{checkpoint.source}' is not {kind} that transformers has built in.") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"'{checkpoint.source}' is not {kind}: it has no weights for '{missing[0]}'.")
    return model.eval().requires_grad_(False)
