"""Fixed-width records: a few 64-bit fields, padded to stand for what a real record carries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FIELD_BYTES = 8
Fields = NDArray[np.uint64]


def task_rng(seed: int, task: int) -> np.random.Generator:
    return np.random.default_rng([seed, task])


def partition(rows: NDArray[Any], owners: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """Deal the rows out to `count` owners, keeping their order."""
    # A stable sort of 16-bit numbers is a radix sort.
    small = owners.astype(np.uint16)
    ends = np.cumsum(np.bincount(small, minlength=count))
    return np.split(rows[np.argsort(small, kind="stable")], ends[:-1])


def pack(fields: Fields, record_bytes: int) -> bytes:
    records = np.zeros((len(fields), record_bytes // FIELD_BYTES), np.uint64)
    records[:, : fields.shape[1]] = fields
    return records.tobytes()


def unpack(blocks: Sequence[bytes], record_bytes: int, fields: int | None = None) -> Fields:
    """The first `fields` of each record in all the blocks, or else the whole records."""
    width = record_bytes // FIELD_BYTES
    return np.concatenate(
        [np.frombuffer(b, np.uint64).reshape(-1, width)[:, :fields] for b in blocks]
    )
