"""Seeded random generators, and conversions for simulated response counts."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxa_scoring.statistics.intervals import SEED
from doxa_scoring.statistics.metrics import Floats

type Counts = NDArray[np.int64]

MAX_SAMPLE_SIZE = 100_000_000
"""NumPy's hypergeometric samplers reject much larger populations. The sampling error of JSD at
this size is 0 to five decimal places.
"""


def create_generator(stream_key: bytes) -> np.random.Generator:
    """Return a generator per `stream_key`, so a question's draws are independent of the others."""
    return np.random.default_rng(SEED << 32 | zlib.crc32(stream_key))


def stack_draws(draws: Sequence[Counts | Floats]) -> Floats:
    """Convert per-question (draw, option) arrays to one (option, question, draw) array."""
    return np.ascontiguousarray(np.moveaxis(np.array(draws), -1, 0), dtype=np.float64)


def apportion_counts(shares: Floats, total: Floats) -> Counts:
    """Return integers proportional to `shares` that sum to `total`, by largest remainder."""
    # Round, so that floating-point error does not break ties between remainders.
    quotas = np.round(shares * total, 6)
    floors = np.floor(quotas)
    rank = np.argsort(np.argsort(np.round(floors - quotas, 6), axis=0, kind="stable"), axis=0)
    return np.asarray(floors + (rank < total - floors.sum(axis=0)), dtype=np.int64)
