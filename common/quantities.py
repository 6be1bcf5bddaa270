"""Numbers as people type and read them."""

import re
from decimal import Decimal

_COUNT = re.compile(r"(\d[\d_]{0,30}(?:\.\d{1,30})?(?:e\+?\d{1,2})?|\d{1,3}(?:,\d{3}){1,5})\s*([km]?)")
_FACTORS = {"": 1, "k": 1000, "m": 1_000_000}


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 step" and "2,000 steps"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def parse_count(text: str) -> int | None:
    """A whole number written as 200000, 200_000, 200,000, 2e5 or 200k; None for anything else."""
    match = _COUNT.fullmatch(text.strip().lower())
    if not match:
        return None
    value = Decimal(re.sub("[_,]", "", match[1])) * _FACTORS[match[2]]
    return int(value) if value == int(value) else None
