"""Writes a run to an archive."""

from collections.abc import Iterator
from itertools import batched
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from doxa.archive import schema
from doxa.archive.calls import encode_call
from doxa.archive.container import ArchiveWriter, create_archive
from doxa_core.domain.design import Design
from doxa_core.prompts.renderer import PromptRenderer
from doxa_core.storage.database import Database, Transaction
from doxa_core.storage.repositories.answering_models import (
    list_answering_models,
    read_model_numbers,
)
from doxa_core.storage.repositories.batches import list_batch_lines, list_batches
from doxa_core.storage.repositories.call_history import iter_calls
from doxa_core.storage.repositories.designs import read_fingerprint_parts
from doxa_core.storage.repositories.leases import sum_lost_usage
from doxa_core.storage.repositories.overlaps import count_samples_by_cell
from doxa_core.storage.repositories.runs import find_run
from doxa_core.storage.repositories.tallies import read_run_record
from doxa_core.storage.repositories.totals import list_usage_totals
from doxa_core.storage.schema import Run
from doxa_scoring import pipeline
from doxa_scoring.aggregation.run_loader import aggregate_run
from doxa_scoring.publication.aggregate_plan import get_redistribution_tier
from doxa_scoring.publication.redaction import redact_design

_CELLS_PER_PAGE = 5000


def write_archive(database: Database, reference: str, file: BinaryIO, *, is_public: bool) -> Run:
    """Write one snapshot of the run, which may be executing, and return the run as of then.

    If `is_public`, omit the withheld references, and the samples of restricted datasets.
    """
    with database.read() as transaction, create_archive(file, is_redacted=is_public) as archive:
        run = find_run(transaction, reference)
        record = read_run_record(transaction, run)
        design, response_set = record.design, aggregate_run(record)
        is_included = np.ones(design.cell_count, np.bool_)
        if is_public:
            design = redact_design(design, response_set)
            tiers = [get_redistribution_tier(row.dataset, response_set) for row in design.questions]
            question_indexes = design.locate_cells(np.arange(design.cell_count)).question_indexes
            is_included = (np.array(tiers) == "full")[question_indexes]
        score = pipeline.score_for_publication if is_public else pipeline.score_responses

        sample_counts = count_samples_by_cell(
            transaction, run.id, read_model_numbers(transaction, run.id)
        )
        sample_count = sum(count for cell, count in sample_counts.items() if is_included[cell])
        archive.write_records(schema.RUN_FILE, [_describe_run(transaction, run, sample_count)])
        _write_design(archive, design, read_fingerprint_parts(transaction, run.id))
        archive.write_records(schema.PROMPTS_FILE, _iter_prompts(design, is_included))
        calls = (call for call in iter_calls(transaction, run) if is_included[call.cell])
        archive.write_records(schema.CALLS_FILE, map(encode_call, calls))
        archive.write_records(schema.RESULT_FILE, [score(response_set)])
        return run


def _describe_run(transaction: Transaction, run: Run, sample_count: int) -> schema.ArchivedRun:
    open_batches = [
        vars(batch) | {"lines": list_batch_lines(transaction, batch.idempotency_key)}
        for batch in list_batches(transaction, run.id)
        if batch.is_open
    ]
    fields = vars(run) | {
        "id": run.public_id,
        "sample_count": sample_count,
        "answering_models": list_answering_models(transaction, run.id),
        "usage": list_usage_totals(transaction, run.id),
        "lost_usage": sum_lost_usage(transaction, run.id),
        "open_batches": open_batches,
    }
    return schema.ArchivedRun.model_validate(fields, from_attributes=True, extra="ignore")


def _write_design(archive: ArchiveWriter, design: Design, parts: dict[str, str]) -> None:
    study = schema.ArchivedStudy(
        manifest=design.manifest,
        metadata=design.metadata,
        fingerprint_parts=parts,
        question_by_number=list(design.question_by_number),
        persona_by_number=list(design.persona_by_number),
    )
    evidence = (
        schema.ArchivedEvidence(question_number=question, persona_number=persona, text=text)
        for (question, persona), text in design.evidence.items()
    )
    archive.write_records(schema.STUDY_FILE, [study])
    archive.write_records(schema.QUESTIONS_FILE, design.questions)
    archive.write_records(schema.PERSONAS_FILE, design.personas)
    archive.write_records(schema.EVIDENCE_FILE, evidence)


def _iter_prompts(design: Design, is_included: NDArray[np.bool_]) -> Iterator[dict[str, object]]:
    renderer = PromptRenderer(design)
    for numbers in batched(np.flatnonzero(is_included).tolist(), _CELLS_PER_PAGE, strict=False):
        for cell in design.resolve_cells(numbers):
            question = design.questions[cell.question_index]
            ordering = design.get_ordering(cell.question_index)
            for permutation_index in range(ordering.permutation_count):
                messages = renderer.render(cell, permutation_index)
                yield {
                    "cell": cell.number,
                    "dataset": question.dataset,
                    "question": question.key,
                    "persona": design.personas[cell.persona_index].key,
                    "condition": design.manifest.conditions[cell.condition_index],
                    "permutation_index": permutation_index,
                    "order_shown": design.get_display_order(cell.question_index, permutation_index),
                    "messages": [message._asdict() for message in messages],
                }
