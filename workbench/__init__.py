"""Test vision models against adversarial images.

    import workbench

    run = workbench.classifier("cat.jpg", "resnet50", target="toaster", eps=4)
    print(run.summary.asr.rate, run.adversarial("cat"))

Importing this package is quick: torch loads when the first attack starts.
"""

from workbench.api import (
    apply,
    audit,
    classifier,
    concept,
    defend,
    evaluate,
    open_run,
    patch,
    print_sheet,
    query,
    rejudge,
    rerun,
    sweep,
    transfer,
    video,
    vlm,
)
from workbench.errors import InputError
from workbench.version import __version__

__all__ = [
    "InputError",
    "__version__",
    "apply",
    "audit",
    "classifier",
    "concept",
    "defend",
    "evaluate",
    "open_run",
    "patch",
    "print_sheet",
    "query",
    "rejudge",
    "rerun",
    "sweep",
    "transfer",
    "video",
    "vlm",
]
