"""Figures as results.json holds them: None where there is none, and never NaN."""

import math
from collections.abc import Sequence

import numpy as np

from controller.model.arrays import Bools, Floats


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def mean(values: Sequence[float] | Floats | Bools) -> float | None:
    return finite(float(np.mean(values))) if len(values) else None


def percentile(values: Sequence[float] | Floats, percent: float) -> float | None:
    return finite(float(np.percentile(values, percent))) if len(values) else None


def earliest(times_s: Floats) -> float | None:
    return finite(np.fmin.reduce(times_s, initial=math.inf))


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
