"""Numeric flags. Click's own ranges let `nan` through, and refuse `1e3` for a whole number."""

import math
from collections.abc import Callable

import click

Reader = Callable[[str], float]


def _reader(kind: type[float], wanted: str, fits: Callable[[float], bool]) -> Reader:
    def read(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not (math.isfinite(number) and kind(number) == number and fits(number)):
            raise click.BadParameter(f"{text!r} is not {wanted}")
        return kind(number)

    # What --help shows after the flag.
    read.__name__ = "N" if kind is int else "X"
    return read


def whole(low: int, high: float = math.inf) -> Reader:
    span = f"from {low:,} to {high:,}" if math.isfinite(high) else f"of {low:,} or more"
    return _reader(int, f"a whole number {span}", lambda number: low <= number <= high)


ABOVE_ZERO = _reader(float, "a number above 0", lambda number: number > 0)
ZERO_OR_MORE = _reader(float, "a number of 0 or more", lambda number: number >= 0)
