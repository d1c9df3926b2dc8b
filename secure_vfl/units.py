"""Figures as people read them."""

import math


def significant(value: float) -> str:
    """Three figures, with no exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def plain(value: float, figures: int = 4) -> str:
    """Up to so many figures, with no exponent and no trailing zeros. What is all but zero is 0."""
    if not 1e-12 < abs(value) < math.inf:
        return "0" if abs(value) < 1 else str(value)
    text = f"{value:,.{max(figures - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def in_percent(share: float) -> str:
    return f"{significant(100 * share) if abs(share) >= 1e-6 else 0}%"


def in_bytes(count: float) -> str:
    for unit, size in [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)]:
        if count >= size:
            return f"{significant(count / size)} {unit}"
    return f"{count:.0f} B"


def in_time(seconds: float) -> str:
    for unit, size, least in [("h", 3600, 7200), ("min", 60, 120), ("s", 1, 1), ("ms", 1e-3, 1e-3)]:
        if seconds >= least:
            return f"{significant(seconds / size)} {unit}"
    return f"{significant(seconds * 1e6)} µs" if seconds else "0 s"
