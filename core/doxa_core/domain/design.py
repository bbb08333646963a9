"""A run's questions and personas, and the numbering of its cells.

A question or persona has an index, which is its position in the user's files, and a number, which
is its rank by the hash of its text. Reordering or renaming them changes no number. Cells are not
stored: a seeded permutation maps a cell number to its question, persona and condition, so any range
of cell numbers is a representative subset of the study.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.manifest import Manifest, StudyMetadata
from doxa_core.domain.option_order import AS_WRITTEN, OptionOrdering
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import Question

type Indexes = NDArray[np.int64]

ALL_NUMBERS = -1

_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class CellCoordinates(NamedTuple):
    """Parallel arrays of each cell's question index, persona index and condition index."""

    question_indexes: Indexes
    persona_indexes: Indexes
    condition_indexes: Indexes


class Cell(NamedTuple):
    number: int
    question_index: int
    persona_index: int
    condition_index: int


@dataclass(frozen=True)
class Design:
    manifest: Manifest
    metadata: StudyMetadata
    questions: Sequence[Question]
    """In file order, as is `personas`."""
    personas: Sequence[Persona]
    question_by_number: Sequence[int]
    persona_by_number: Sequence[int]
    evidence: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """Text by question number and persona number, either of which may be `ALL_NUMBERS`."""

    @property
    def cell_count(self) -> int:
        return int(self._slot_offsets[-1])

    def locate_slots(self, cell_numbers: Indexes) -> Indexes:
        """Return each cell's rank by question number, then persona number, then condition."""
        offset = self.manifest.seed % self.cell_count
        return (cell_numbers * self._stride + offset) % self.cell_count

    def locate_cells(self, cell_numbers: Indexes) -> CellCoordinates:
        slots = self.locate_slots(cell_numbers)
        question_numbers = np.searchsorted(self._slot_offsets, slots, side="right") - 1
        member_indexes, condition_indexes = np.divmod(
            slots - self._slot_offsets[question_numbers], len(self.manifest.conditions)
        )
        persona_indexes = self._audience_members[
            self._member_offsets[question_numbers] + member_indexes
        ]
        return CellCoordinates(
            self._question_indexes[question_numbers], persona_indexes, condition_indexes
        )

    def resolve_cells(self, cell_numbers: Sequence[int]) -> list[Cell]:
        coordinates = self.locate_cells(np.array(cell_numbers, dtype=np.int64))
        return list(
            map(Cell, cell_numbers, *(column.tolist() for column in coordinates), strict=True)
        )

    def describe_cell(self, cell: Cell) -> str:
        question, persona = self.questions[cell.question_index], self.personas[cell.persona_index]
        return f"question {question.key!r}, persona {persona.key!r}"

    def get_audience(self, question_index: int) -> Indexes:
        """Return the indexes of the personas that are asked the question."""
        question_number = self._question_numbers[question_index]
        offset = self._member_offsets[question_number]
        return self._audience_members[
            offset : offset
            + self._audience_sizes[self.manifest.audience_by_question[question_number]]
        ]

    def get_ordering(self, question_index: int) -> OptionOrdering:
        orderings = self.manifest.orderings
        return orderings[self._question_numbers[question_index]] if orderings else AS_WRITTEN

    def get_display_order(self, question_index: int, permutation_index: int) -> tuple[int, ...]:
        """Return the option index at each display position."""
        return self.get_ordering(question_index).get_display_order(
            permutation_index, len(self.questions[question_index].options)
        )

    def group_by_permutation(self, cell: Cell, sample_indexes: list[int]) -> dict[int, list[int]]:
        """Group a cell's `sample_indexes` by permutation index.

        Consecutive personas start at consecutive permutations, so that display positions are
        balanced even with one sample per cell. A reused sample keeps its own permutation.
        """
        if (permutation_count := self.get_ordering(cell.question_index).permutation_count) == 1:
            return {0: sample_indexes}
        offset = (
            self._question_numbers[cell.question_index] + self._persona_numbers[cell.persona_index]
        )
        indexes_by_permutation: dict[int, list[int]] = {}
        for index in sample_indexes:
            indexes_by_permutation.setdefault((offset + index) % permutation_count, []).append(
                index
            )
        return indexes_by_permutation

    def find_missing_samples(
        self,
        cell_numbers: Sequence[int],
        sample_indexes: range,
        stored_indexes_by_cell: Mapping[int, Collection[int]],
    ) -> Iterator[tuple[Cell, int, list[int]]]:
        """Yield `(cell, permutation_index, indexes)` for each prompt with missing samples."""
        for cell in self.resolve_cells(cell_numbers):
            stored_indexes = stored_indexes_by_cell.get(cell.number, ())
            if missing_indexes := [
                index for index in sample_indexes if index not in stored_indexes
            ]:
                for permutation_index, indexes in self.group_by_permutation(
                    cell, missing_indexes
                ).items():
                    yield cell, permutation_index, indexes

    def get_evidence(self, cell: Cell) -> str:
        if not self.evidence or self.manifest.conditions[cell.condition_index] == "ungrounded":
            return ""
        question_number, persona_number = (
            self._question_numbers[cell.question_index],
            self._persona_numbers[cell.persona_index],
        )
        keys = (
            (ALL_NUMBERS, ALL_NUMBERS),
            (ALL_NUMBERS, persona_number),
            (question_number, ALL_NUMBERS),
            (question_number, persona_number),
        )
        return "\n\n".join(self.evidence[key] for key in keys if key in self.evidence)

    @cached_property
    def _stride(self) -> int:
        """A golden-ratio stride, which spreads any number of consecutive cells most evenly."""
        stride = max(1, round(self.cell_count * _INVERSE_GOLDEN_RATIO))
        while math.gcd(stride, self.cell_count) != 1:
            stride += 1
        return stride

    @cached_property
    def _question_indexes(self) -> Indexes:
        return np.array(self.question_by_number, dtype=np.int64)

    @cached_property
    def _question_numbers(self) -> list[int]:
        return _invert_permutation(self.question_by_number)

    @cached_property
    def _persona_numbers(self) -> list[int]:
        return _invert_permutation(self.persona_by_number)

    @cached_property
    def _audience_sizes(self) -> Indexes:
        return np.array([len(audience) for audience in self.manifest.audiences], dtype=np.int64)

    @cached_property
    def _audience_members(self) -> Indexes:
        """The persona indexes of all audiences, concatenated."""
        numbers = np.concatenate(self.manifest.audiences)
        return np.array(self.persona_by_number, dtype=np.int64)[numbers]

    @cached_property
    def _member_offsets(self) -> Indexes:
        return _compute_offsets(self._audience_sizes)[list(self.manifest.audience_by_question)]

    @cached_property
    def _slot_offsets(self) -> Indexes:
        sizes = self._audience_sizes[list(self.manifest.audience_by_question)]
        return _compute_offsets(sizes * len(self.manifest.conditions))


def _compute_offsets(sizes: Indexes) -> Indexes:
    return np.concatenate([[0], np.cumsum(sizes)])


def _invert_permutation(permutation: Sequence[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)
