"""What the jobs that train a model have in common."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from workloads.engine.job import Program

Matrix = NDArray[np.float64]


class Iterative(Program):
    """Its results show a time per iteration."""

    @abstractmethod
    def iteration_of(self, stage: str) -> int:
        """The iteration, from 1, that the stage's input is fetched for."""


def joined(blocks: Sequence[bytes], columns: int) -> Matrix:
    return np.frombuffer(b"".join(blocks)).reshape(-1, columns)


def checksum(matrix: Matrix) -> int:
    # Adding zero turns -0.0 into 0.0.
    return zlib.crc32((matrix + 0.0).tobytes())
