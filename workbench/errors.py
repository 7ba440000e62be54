"""Failures that a user can act on, and the one sentence that describes each."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


class DiskFull(InputError):
    """What a run had finished is whole, and it can go on once there is room."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return the end of a sentence: the choices nearest to `word`, or a full stop."""
    spelling = {choice.casefold(): choice for choice in choices}
    word = word.casefold()
    near = difflib.get_close_matches(word, spelling, n=3, cutoff=0.7)
    near += sorted((c for c in spelling if word in c and c not in near), key=len)
    if not near:
        return "."
    return "; did you mean " + " or ".join(f"'{spelling[c]}'" for c in near[:3]) + "?"


def first_line(error: BaseException) -> str:
    """Return the opening line of a library's message, ready to stand inside a sentence."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__


def out_of_memory(error: BaseException) -> bool:
    """Tell whether an allocation failed. Only CUDA has an exception class for it."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )


OUT_OF_MEMORY = "The device ran out of memory; try a smaller model, a smaller batch size or fewer prompts a step."


def explain(error: BaseException) -> str:
    """Return one sentence about any failure."""
    if isinstance(error, InputError):
        return str(error)
    if out_of_memory(error):
        return OUT_OF_MEMORY
    return f"The run failed ({type(error).__name__}: {first_line(error)})."
