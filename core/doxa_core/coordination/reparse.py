"""Reparses a run's stored replies with the current parser."""

import json
import math
from functools import lru_cache, partial
from typing import NamedTuple

from doxa_core.parsing.elicitation import Completion, ParsedSample, ResponseParser
from doxa_core.parsing.free_text import PARSER_VERSION
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.runs import lock_run
from doxa_core.storage.repositories.samples import StoredSample, iter_sample_pages, update_outcomes


class ReparseSummary(NamedTuple):
    sample_count: int
    changed_count: int


def reparse_samples(database: Database, run_id: int) -> ReparseSummary:
    """Update every sample's outcome. It is safe to interrupt, repeat, or run beside workers."""
    with database.read() as transaction:
        design = load_design(transaction, run_id)
    get_parser = lru_cache(maxsize=10_000)(partial(ResponseParser, design))
    sample_count = changed_count = 0
    for page in iter_sample_pages(database, run_id):
        # The results of a newer parser are kept.
        samples = [sample for sample in page if sample.parser_version <= PARSER_VERSION]
        sample_count += len(samples)
        cells = design.resolve_cells([sample.cell for sample in samples])
        updates = {}
        for sample, cell in zip(samples, cells, strict=True):
            parsed = _parse_sample(
                get_parser(cell.question_index, sample.permutation_index), sample
            )
            if (sample.outcome, sample.shares, sample.parser_version) != (*parsed, PARSER_VERSION):
                updates[sample] = parsed
        if updates:
            with database.write() as transaction:
                run = lock_run(transaction, run_id)
                changed_count += update_outcomes(transaction, run, updates, PARSER_VERSION)
    return ReparseSummary(sample_count, changed_count)


def _parse_sample(parser: ResponseParser, sample: StoredSample) -> ParsedSample:
    completion = Completion(
        sample.text, sample.finish_reason, sample.refused, sample.hit_token_limit
    )
    if sample.first_token:
        return parser.parse(completion._replace(first_token=json.loads(sample.first_token)))
    if not (sample.shares and parser.strategy.uses_logprobs):
        return parser.parse(completion)
    # Before schema 0003 only the options' shares were stored. Rounding must not count as a change.
    shares = json.loads(sample.shares)
    parsed = parser.parse(completion._replace(first_token=parser.rebuild_first_token(shares)))
    if parsed.shares and math.isclose(sum(json.loads(parsed.shares)), sum(shares)):
        return ParsedSample(sample.outcome, sample.shares)
    return parsed
