"""Loads all that scoring needs of a run, from one snapshot and without reading its samples."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from doxa_core.domain.design import Design, Indexes
from doxa_core.domain.outcome import OFF_OPTIONS
from doxa_core.parsing.elicitation import get_elicitation
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.answering_models import list_answering_models
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.progress import RunProgress, read_progress
from doxa_core.storage.repositories.shards import list_quarantine_reasons
from doxa_core.storage.schema import AnsweringModel, Run, Tally


class Tallies(NamedTuple):
    """Parallel arrays. Rows with the same question, persona, condition and outcome add up."""

    question: Indexes
    persona: Indexes
    condition: Indexes
    permutation_index: Indexes
    outcome: Indexes
    """An option's index, or a code from `doxa_core.domain.outcome`."""
    samples: NDArray[np.float64]


@dataclass(frozen=True)
class RunRecord:
    progress: RunProgress
    design: Design
    tallies: Tallies
    """The tallies of the samples from accepted models."""
    answering_models: tuple[str, ...]
    """The accepted model ids."""
    unaccepted_sample_counts: dict[str, int]
    """The sample count of each model id that the user has not accepted."""
    quarantine_reasons: list[str]
    are_models_declared_equal: bool = False
    off_option_tallies: Tallies | None = None
    """With log-probabilities, the probability mass on non-option tokens, in units of samples."""


def read_run_record(transaction: Transaction, run: Run) -> RunRecord:
    design = load_design(transaction, run.id)
    columns = (Tally.cell, Tally.model, Tally.permutation_index, Tally.outcome, Tally.samples)
    query = select_columns(*map(col, columns)).where(col(Tally.run_id) == run.id)
    rows = transaction.connection().execute(query, execution_options={"yield_per": 50_000})
    table = np.fromiter(chain.from_iterable(rows), dtype=np.float64).reshape(-1, len(columns))
    cells, model_numbers, permutation_indexes, outcomes = table[:, :-1].astype(np.int64).T
    weights = table[:, -1]

    models = list_answering_models(transaction, run.id)
    named_models = [model for model in models if model.is_accepted and model.name]
    is_accepted = np.isin(model_numbers, [model.number for model in models if model.is_accepted])
    is_off_option = outcomes == OFF_OPTIONS
    uses_logprobs = get_elicitation(design.manifest.elicitation).uses_logprobs

    def select_tallies(mask: NDArray[np.bool_]) -> Tallies:
        return Tallies(
            *design.locate_cells(cells[mask]),
            permutation_indexes[mask],
            outcomes[mask],
            weights[mask],
        )

    return RunRecord(
        progress=read_progress(transaction, run),
        design=design,
        tallies=select_tallies(is_accepted & ~is_off_option),
        off_option_tallies=select_tallies(is_accepted & is_off_option) if uses_logprobs else None,
        answering_models=tuple(model.name for model in named_models),
        unaccepted_sample_counts={
            model.name: round(weights[(model_numbers == model.number) & ~is_off_option].sum())
            for model in models
            if not model.is_accepted
        },
        are_models_declared_equal=all(model.is_decided for model in named_models),
        quarantine_reasons=list_quarantine_reasons(transaction, run.id),
    )


def compute_tally_checksum(transaction: Transaction, run_id: int) -> str:
    """Return a value that changes on a reparse or a model acceptance, even if no total does."""
    checksum = func.sum((col(Tally.cell) + 1.0) * Tally.outcome * Tally.samples)
    accepted = select(func.count()).where(
        AnsweringModel.run_id == run_id, AnsweringModel.is_accepted
    )
    total = transaction.exec(select(checksum).where(Tally.run_id == run_id)).one()
    return f"{total or 0:.12g} {transaction.exec(accepted).one()}"
