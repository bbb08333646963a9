"""Fingerprints of a run's prompts, which find the same prompt in another run.

They are stored, so a change to how they are computed needs a migration that deletes them.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.base import compute_hash
from doxa_core.domain.design import Design
from doxa_core.prompts.renderer import PromptRenderer

type Fingerprints = NDArray[np.uint64]
"""One for each cell, by cell number."""
type CellMap = NDArray[np.int32]
"""For each cell of a run, the number of another run's cell with the same prompt, or `NO_CELL`."""

NO_CELL = -1

_OCCURRENCE_STEP = np.uint64(0x9E3779B97F4A7C15)


def compute_fingerprints(design: Design) -> Fingerprints:
    """Hash each cell's rendered prompt, independently of the other questions and personas.

    A fingerprint is the sum of a hash of the system message and one of the other turns, so each is
    rendered only once. It covers the options, which outcomes refer to, and their display orders.
    """
    renderer, conditions = PromptRenderer(design), design.manifest.conditions
    # The panel adapter sends the description itself.
    persona_hashes = [
        _hash_to_integer([renderer.render_system_messages(index), persona.description])
        for index, persona in enumerate(design.personas)
    ]

    @cache
    def hash_turns(question_index: int, condition: str, evidence: str) -> int:
        ordering = design.get_ordering(question_index)
        turns = renderer.render_turns(question_index, condition, 0, evidence)
        options = design.questions[question_index].option_texts
        return _hash_to_integer([turns, options, ordering.movable, ordering.is_scale])

    questions, personas, condition_indexes = design.locate_cells(np.arange(design.cell_count))
    if design.evidence:
        cell_hashes = [
            hash_turns(
                cell.question_index, conditions[cell.condition_index], design.get_evidence(cell)
            )
            for cell in design.resolve_cells(range(design.cell_count))
        ]
        turn_hashes = np.array(cell_hashes, np.uint64)
    else:
        hash_table = [
            [hash_turns(index, condition, "") for condition in conditions]
            for index in range(len(design.questions))
        ]
        turn_hashes = np.array(hash_table, np.uint64)[questions, condition_indexes]
    fingerprints = turn_hashes + np.array(persona_hashes, np.uint64)[personas]
    return _separate_duplicates(fingerprints, design)


def match_cells(fingerprints: Fingerprints, other_fingerprints: Fingerprints) -> CellMap:
    _, cells, other_cells = np.intersect1d(
        fingerprints, other_fingerprints, assume_unique=True, return_indices=True
    )
    cell_map = np.full(len(fingerprints), NO_CELL, np.int32)
    cell_map[cells] = other_cells
    return cell_map


def _separate_duplicates(fingerprints: Fingerprints, design: Design) -> Fingerprints:
    """Number the cells that have equal prompts, so that no two of them share a sample."""
    order = np.lexsort((design.locate_slots(np.arange(design.cell_count)), fingerprints))
    in_order = fingerprints[order]
    occurrences = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    fingerprints[order] += occurrences.astype(np.uint64) * _OCCURRENCE_STEP
    return fingerprints


def _hash_to_integer(value: object) -> int:
    return int(compute_hash(value)[:16], 16)
