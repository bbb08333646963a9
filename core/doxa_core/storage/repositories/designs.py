"""A run's design: its manifest, questions, personas and evidence."""

from operator import itemgetter

from sqlmodel import col, delete, insert, select

from doxa_core.domain.base import compute_hash
from doxa_core.domain.manifest import Manifest
from doxa_core.storage.bulk_insert import insert_rows
from doxa_core.storage.database import Transaction
from doxa_core.storage.schema import RunEvidence, RunManifest, RunPersona, RunQuestion
lazy from doxa_core.domain.design import Design


def load_manifest(transaction: Transaction, run_id: int) -> Manifest:
    return transaction.get_one(RunManifest, run_id).manifest


def load_design(transaction: Transaction, run_id: int) -> Design:
    row = transaction.get_one(RunManifest, run_id)
    questions = transaction.exec(
        select(col(RunQuestion.file_index), col(RunQuestion.question))
        .where(RunQuestion.run_id == run_id)
        .order_by(col(RunQuestion.number))
    ).all()
    personas = transaction.exec(
        select(col(RunPersona.file_index), col(RunPersona.persona))
        .where(RunPersona.run_id == run_id)
        .order_by(col(RunPersona.number))
    ).all()
    evidence = transaction.exec(
        select(RunEvidence.question, RunEvidence.persona, RunEvidence.text).where(
            RunEvidence.run_id == run_id
        )
    )
    return Design(
        manifest=row.manifest,
        metadata=row.study_metadata,
        questions=[question for _, question in sorted(questions, key=itemgetter(0))],
        personas=[persona for _, persona in sorted(personas, key=itemgetter(0))],
        question_by_number=[file_index for file_index, _ in questions],
        persona_by_number=[file_index for file_index, _ in personas],
        evidence={(question, persona): text for question, persona, text in evidence},
    )


def read_inputs_hash(transaction: Transaction, run_id: int) -> str:
    query = select(RunManifest.inputs_hash).where(RunManifest.run_id == run_id)
    return transaction.exec(query).one()


def compute_inputs_hash(design: Design) -> str:
    """Hash the inputs that can be corrected in an existing run."""
    documents = (design.metadata, *design.questions, *design.personas)
    return compute_hash([document.model_dump_json() for document in documents])


def read_fingerprint_parts(transaction: Transaction, run_id: int) -> dict[str, str]:
    query = select(RunManifest.fingerprint_parts).where(RunManifest.run_id == run_id)
    return dict(transaction.exec(query).one())


def insert_design(
    transaction: Transaction, run_id: int, design: Design, fingerprint_parts: dict[str, str]
) -> None:
    transaction.add(
        RunManifest(
            run_id=run_id,
            manifest=design.manifest,
            fingerprint_parts=fingerprint_parts,
            study_metadata=design.metadata,
            inputs_hash=compute_inputs_hash(design),
        )
    )
    _insert_questions_and_personas(transaction, run_id, design)
    evidence = [(run_id, *key, text) for key, text in design.evidence.items()]
    insert_rows(transaction.connection(), RunEvidence, evidence)


def update_inputs(transaction: Transaction, run_id: int, design: Design) -> None:
    """Replace the run's metadata, questions and personas, if those of `design` differ."""
    row = transaction.get_one(RunManifest, run_id)
    if (inputs_hash := compute_inputs_hash(design)) != row.inputs_hash:
        row.study_metadata, row.inputs_hash = design.metadata, inputs_hash
        for table in (RunQuestion, RunPersona):
            transaction.exec(delete(table).where(col(table.run_id) == run_id))
        _insert_questions_and_personas(transaction, run_id, design)


def set_max_output_tokens(transaction: Transaction, run_id: int, max_output_tokens: int) -> None:
    row = transaction.get_one(RunManifest, run_id)
    row.manifest = row.manifest.model_copy(update={"max_output_tokens": max_output_tokens})


def _insert_questions_and_personas(transaction: Transaction, run_id: int, design: Design) -> None:
    for table, column, documents, file_indexes in (
        (RunQuestion, "question", design.questions, design.question_by_number),
        (RunPersona, "persona", design.personas, design.persona_by_number),
    ):
        rows = [
            {"run_id": run_id, "number": number, "file_index": index, column: documents[index]}
            for number, index in enumerate(file_indexes)
        ]
        transaction.exec(insert(table), params=rows)
