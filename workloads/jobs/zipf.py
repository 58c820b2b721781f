"""Skew by Zipf's law: of words, and of reducers' shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.jobs.records import Fields


def zipf_ranks(rng: np.random.Generator, count: int, choices: int) -> Fields:
    """Numbers below `choices`, where n is drawn about 1/(n + 1) times as often as 0."""
    ranks = np.exp(rng.random(count) * np.log(choices + 1)).astype(np.uint64) - np.uint64(1)
    return np.asarray(np.minimum(ranks, choices - 1), np.uint64)


def zipf_shares(count: int, skew: float) -> NDArray[np.float64]:
    """Shares that sum to 1, where share n is in proportion to (n + 1) ** -skew."""
    weights = np.arange(1, count + 1, dtype=np.float64) ** -skew
    return weights / float(weights.sum())


def splitters(keys: NDArray[Any], reducers: int, skew: float) -> NDArray[Any]:
    """Those of a sample's keys at which each reducer's range but the first begins."""
    cuts = (np.cumsum(zipf_shares(reducers, skew))[:-1] * len(keys)).astype(int)
    return np.asarray(np.sort(keys)[np.minimum(cuts, len(keys) - 1)])
