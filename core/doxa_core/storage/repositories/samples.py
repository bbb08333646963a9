"""Paginates and updates a run's stored samples."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Tuple, bindparam, tuple_, update
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from doxa_core.domain.outcome import OUTCOME_CODES, Outcome
from doxa_core.storage.database import Database, Transaction, execute_on_postgresql
from doxa_core.storage.repositories.answering_models import read_model_numbers
from doxa_core.storage.repositories.totals import TallyEntry, delete_empty_tallies, update_tallies
from doxa_core.storage.schema import Call, Run, Sample

MAX_PAGE_SAMPLES = 5000
_MAX_PAGE_BYTES = 16_000_000


class StoredSample(NamedTuple):
    cell: int
    number: int
    call: int
    reply: bytes
    finish_reason: str | None
    refused: bool
    hit_token_limit: bool
    permutation_index: int
    outcome: int
    shares: str | None
    first_token: str | None
    parser_version: int
    model: str | None
    input_tokens: int | None
    """That of the sample's call, as are `model` and `output_tokens`."""
    output_tokens: int | None

    @property
    def text(self) -> str:
        return self.reply.decode(errors="surrogatepass")


class SamplePreview(NamedTuple):
    cell: int
    number: int
    permutation_index: int
    outcome: int
    reply_prefix: bytes | None


def iter_sample_pages(database: Database, run_id: int) -> Iterator[list[StoredSample]]:
    """Yield pages in key order, each from its own transaction so a slow consumer blocks no one."""
    query = (
        select_columns(*map(_build_column, StoredSample._fields))
        .where(col(Sample.run_id) == run_id)
        .order_by(col(Sample.cell), col(Sample.number))
        .limit(MAX_PAGE_SAMPLES)
        .execution_options(yield_per=250)
    )
    last_key = (-1, -1)
    while True:
        page, page_bytes = [], 0
        with database.read() as transaction:
            # JIT compilation would take longer than the query itself.
            execute_on_postgresql(transaction, "SET LOCAL jit = off")
            with transaction.connection().execute(query.where(_build_key() > last_key)) as rows:
                for partition in rows.partitions():
                    page += (samples := [*map(StoredSample._make, partition)])
                    page_bytes += sum(len(sample.reply) for sample in samples)
                    if page_bytes > _MAX_PAGE_BYTES:
                        break
        if not page:
            return
        last_key = page[-1].cell, page[-1].number
        yield page


def list_sample_previews(
    transaction: Transaction,
    run_id: int,
    cells: Sequence[int],
    outcome: Outcome | None,
    *,
    offset: int,
    limit: int,
    max_reply_bytes: int,
) -> list[SamplePreview]:
    """Return one page of the samples in `cells`, ordered by sample index and then by cell."""
    query = select_columns(
        col(Sample.cell),
        col(Sample.number),
        col(Sample.permutation_index),
        col(Sample.outcome),
        func.substr(Sample.reply, 1, max_reply_bytes),
    ).where(col(Sample.run_id) == run_id, col(Sample.cell).in_(cells))
    if outcome:
        code = col(Sample.outcome)
        query = query.where(
            code == OUTCOME_CODES[outcome] if outcome in OUTCOME_CODES else code >= 0
        )
    query = query.order_by(col(Sample.number), col(Sample.cell)).offset(offset).limit(limit)
    return [*map(SamplePreview._make, transaction.connection().execute(query))]


def list_sample_keys(
    transaction: Transaction, run_id: int, cells: Collection[int], indexes: range
) -> Sequence[tuple[int, int]]:
    """Return the cell and the index of each sample that is stored in `cells` at `indexes`."""
    query = select(Sample.cell, Sample.number).where(
        Sample.run_id == run_id,
        col(Sample.cell).in_([*cells]),
        col(Sample.number).between(indexes.start, indexes.stop - 1),
    )
    return transaction.exec(query).all()


def count_samples_from_index(transaction: Transaction, run_id: int, min_index: int) -> int:
    query = select(func.count()).where(Sample.run_id == run_id, Sample.number >= min_index)
    return transaction.exec(query).one()


def update_outcomes(
    transaction: Transaction,
    run: Run,
    results: Mapping[StoredSample, tuple[int, str | None]],
    parser_version: int,
) -> int:
    """Store each sample's new outcome and shares, and return the number of samples that changed.

    `results` must be in key order. Samples from a parser newer than `parser_version` are skipped.
    """
    samples = list(results)
    first, last = samples[0], samples[-1]
    # Another process may have updated these samples since they were read.
    query = select(Sample.cell, Sample.number, Sample.outcome, Sample.shares).where(
        Sample.run_id == run.id,
        _build_key() >= (first.cell, first.number),
        _build_key() <= (last.cell, last.number),
        Sample.parser_version <= parser_version,
    )
    stored_results = {
        (cell, index): (outcome, shares) for cell, index, outcome, shares in transaction.exec(query)
    }
    model_numbers = read_model_numbers(transaction, run.id)

    deltas: Counter[TallyEntry] = Counter()
    rows, changed_count = [], 0
    for sample, (outcome, shares) in results.items():
        if (stored_result := stored_results.get((sample.cell, sample.number))) is not None:
            tally_key = sample.cell, model_numbers[sample.model or ""], sample.permutation_index
            deltas[*tally_key, *stored_result] -= 1
            deltas[*tally_key, outcome, shares] += 1
            changed_count += stored_result != (outcome, shares)
            rows.append(
                {
                    "key_cell": sample.cell,
                    "key_index": sample.number,
                    "outcome": outcome,
                    "shares": shares,
                }
            )
    if rows:
        has_key = _build_key() == tuple_(bindparam("key_cell"), bindparam("key_index"))
        statement = update(Sample).where(col(Sample.run_id) == run.id, has_key)
        transaction.connection().execute(statement.values(parser_version=parser_version), rows)
    update_tallies(transaction, run, deltas)
    delete_empty_tallies(transaction, run.id, range(first.cell, last.cell + 1))
    return changed_count


def _build_column(name: str) -> Any:
    """Return the sample's column `name`, or else a subquery for that of its call.

    Without table statistics, a join would scan every call for each sample.
    """
    is_sample_call = Call.run_id == Sample.run_id, Call.number == Sample.call
    return getattr(Sample, name, None) or select(getattr(Call, name)).where(*is_sample_call).label(
        name
    )


def _build_key() -> Tuple:
    return tuple_(col(Sample.cell), col(Sample.number))
