"""Paginates the raw replies to one question."""

from typing import NamedTuple

import numpy as np

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.design import Design
from doxa_core.domain.option_order import get_option_letter
from doxa_core.domain.outcome import Outcome, decode_outcome
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.samples import list_sample_previews

PAGE_SIZE = 50
_MAX_REPLY_BYTES = 4000

_MAX_CELL_COUNT = 5000
_CELLS_PER_CHUNK = 1_000_000


class SampleView(ImmutableModel):
    persona: str
    condition: str
    sample: int
    text: str
    is_shortened: bool
    outcome: Outcome
    option: str | None
    displayed_options: str | None
    """The lettered options in this sample's order, or None for the bank's order."""


class SamplePage(NamedTuple):
    samples: list[SampleView]
    has_more: bool
    covers_all_personas: bool


def read_sample_page(
    transaction: Transaction,
    run_id: int,
    design: Design,
    question_index: int,
    outcome: Outcome | None,
    offset: int,
) -> SamplePage:
    """Return one page, ordered by sample index and then by cell."""
    cell_numbers = _find_question_cells(design, question_index)
    rows = list_sample_previews(
        transaction,
        run_id,
        cell_numbers[:_MAX_CELL_COUNT],
        outcome,
        offset=offset,
        limit=PAGE_SIZE + 1,
        max_reply_bytes=_MAX_REPLY_BYTES + 1,
    )

    options = design.questions[question_index].option_texts
    samples = []
    for cell_number, sample_index, permutation_index, code, reply in rows[:PAGE_SIZE]:
        (cell,) = design.resolve_cells([cell_number])
        display_order = enumerate(design.get_display_order(question_index, permutation_index))
        samples.append(
            SampleView(
                persona=design.personas[cell.persona_index].key,
                condition=design.manifest.conditions[cell.condition_index],
                sample=sample_index,
                text=(reply or b"")[:_MAX_REPLY_BYTES].decode(errors="replace"),
                is_shortened=len(reply or b"") > _MAX_REPLY_BYTES,
                outcome=decode_outcome(code),
                option=options[code] if code >= 0 else None,
                displayed_options=" · ".join(
                    f"{get_option_letter(position)} {options[option_index]}"
                    for position, option_index in display_order
                )
                if permutation_index
                else None,
            )
        )
    return SamplePage(samples, len(rows) > PAGE_SIZE, len(cell_numbers) <= _MAX_CELL_COUNT)


def _find_question_cells(design: Design, question_index: int) -> list[int]:
    """Return the question's cell numbers. Cells are shuffled, so any prefix is a random sample."""
    cell_numbers: list[int] = []
    for start in range(0, design.cell_count, _CELLS_PER_CHUNK):
        numbers = np.arange(start, min(start + _CELLS_PER_CHUNK, design.cell_count))
        cell_numbers += numbers[
            design.locate_cells(numbers).question_indexes == question_index
        ].tolist()
        if len(cell_numbers) > _MAX_CELL_COUNT:
            break
    return cell_numbers
