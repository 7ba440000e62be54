"""Budgets and step sizes as people write them: `16`, `16/255` or `0.0627`."""

import math


def parse(text: str, norm: str) -> float:
    """Return an amount in 8-bit levels.

    A quotient is a fraction of the range. So is a plain number, except that under L∞ one of 1 or
    more counts levels.
    """
    top, slash, bottom = text.partition("/")
    try:
        value = float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(f"must be a positive number such as 16, 16/255 or 0.0627, not '{text}'")
    return value if norm == "linf" and value >= 1 and not slash else round(value * 255, 9)


def whole_levels(text: str) -> int:
    """Return an L∞ budget, rounded down. A decimal within 0.1 level of the next (0.031) means that one."""
    levels = math.floor(parse(text, "linf") + 0.1)
    if not 1 <= levels <= 255:
        raise ValueError(f"must be from 1/255, the smallest change that a file can hold, to 255/255, not '{text}'")
    return levels


def show(levels: float, norm: str) -> str:
    return f"{levels:g}/255" if norm == "linf" else f"{levels / 255:g}"
