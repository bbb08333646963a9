"""Chart geometry. X coordinates are percentages, so a chart fits any width without scaling."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_MAX_LABEL_WIDTH = 34
_MAX_LABEL_LINES = 4


class Dot(NamedTuple):
    """One row of a dot plot."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    css_class: str = "panel"
    tick_value: float | None = None
    """A second value, plotted as a tick."""

    def scale_by(self, factor: float) -> Dot:
        low, high = (None if end is None else end * factor for end in (self.low, self.high))
        return self._replace(value=self.value * factor, low=low, high=high)


@dataclass(frozen=True)
class Axis:
    ticks: tuple[float, ...]
    is_log: bool = False

    def normalize_value(self, value: float) -> float:
        """Map `value` to its position on the axis, from 0 to 1."""
        points = (value, self.ticks[0], self.ticks[-1])
        position, start, stop = map(math.log, points) if self.is_log else points
        return (position - start) / (stop - start)

    def get_x(self, value: float, start: float = 4, stop: float = 96) -> str:
        return f"{start + (stop - start) * self.normalize_value(value):.2f}%"

    def get_y(self, value: float, bottom: float, top: float) -> float:
        return round(bottom + (top - bottom) * self.normalize_value(value), 1)


def create_linear_axis(values: Iterable[float | None]) -> Axis:
    """Return an axis with about six round ticks that covers all of `values`."""
    defined_values = [value for value in values if value is not None]
    min_value, max_value = min(defined_values), max(defined_values)
    raw_step = max(max_value - min_value, 0.004) / 5
    power = 10 ** math.floor(math.log10(raw_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= raw_step)
    first_index = math.floor(round(min_value / step, 9))
    last_index = max(first_index + 1, math.ceil(round(max_value / step, 9)))
    return Axis(tuple(round(step * index, 9) for index in range(first_index, last_index + 1)))


def create_log_axis(values: Iterable[float]) -> Axis:
    powers = [math.log10(value) for value in values]
    first = math.floor(min(powers))
    last = max(first + 1, math.ceil(max(powers)))
    return Axis(tuple(10.0**power for power in range(first, last + 1)), is_log=True)


def create_axis_for_dots(dots: Iterable[Dot], *extra_values: float | None) -> Axis:
    return create_linear_axis(
        [
            *extra_values,
            *(value for dot in dots for value in (dot.value, dot.low, dot.high, dot.tick_value)),
        ]
    )


def wrap_label(label: str) -> list[str]:
    """Split `label` into lines, since SVG does not wrap text."""
    if len(label) <= _MAX_LABEL_WIDTH:
        return [label]
    return textwrap.wrap(label, _MAX_LABEL_WIDTH, max_lines=_MAX_LABEL_LINES, placeholder="…") or [
        ""
    ]
