"""A disk cache of split-half ceilings, keyed by a hash of all their inputs."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import platformdirs

from doxa_core.domain.base import compute_hash
from doxa_core.errors import InputError
from doxa_core.formats.atomic_write import write_atomically
from doxa_scoring.statistics.metrics import METRIC_VERSIONS, Floats


def load_or_compute(
    inputs: object, shape: tuple[int, ...], compute: Callable[[], Floats]
) -> Floats:
    """Return the array cached for `inputs`, or `compute` it. Cache failures are ignored."""
    directory = platformdirs.user_cache_path("doxa", appauthor=False) / "ceilings"
    path = directory / f"{compute_hash([METRIC_VERSIONS, np.__version__, shape, inputs])}.f64"
    with suppress(OSError, ValueError):
        return np.frombuffer(path.read_bytes(), dtype="<f8").reshape(shape)
    values = compute()
    with suppress(OSError, InputError):
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as file:
            file.write(values.astype("<f8").tobytes())
    return values
