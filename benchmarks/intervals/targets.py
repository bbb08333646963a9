"""What a simulation measures, and the value that each setting must reach."""

from collections.abc import Callable
from typing import NamedTuple


class Target(NamedTuple):
    name: str
    threshold: float
    is_minimum: bool
    is_rate: bool = True


class Suite(NamedTuple):
    simulate: Callable
    """Takes a generator and one setting, and yields `(Target, outcome)` for a batch of trials."""
    settings: list[tuple]
    is_quick: Callable = lambda *setting: True


def check_coverage(name, low, high, truth):
    return Target(f"coverage of {name}", 0.92, True), low - 1e-9 <= truth <= high + 1e-9


def check_false_positive(name, is_positive):
    return Target(f"false {name}", 0.06, False), is_positive
