"""Raises a default output cap that the run's first replies show to be too low.

A cap that truncates keeps only the shorter replies, so every sample at the old cap is excluded:
requesting only the truncated ones again would leave the bias in.
"""

import logging
from collections.abc import Sequence

from doxa_core.domain.outcome import ProviderFault
from doxa_core.limits import REASONING_OUTPUT_CAP
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.calls import CallRecord
from doxa_core.storage.repositories.designs import set_max_output_tokens
from doxa_core.storage.repositories.exclusions import (
    Exclusion,
    exclude_listed_samples,
    exclude_samples,
)
from doxa_core.storage.repositories.shards import drain_run
from doxa_core.storage.schema import Run

_MAX_TRIAL_SAMPLES = 500
_MAX_TRUNCATED_SHARE = 0.05

log = logging.getLogger(__name__)


def adapt_output_cap(transaction: Transaction, run: Run, calls: Sequence[CallRecord]) -> None:
    """Raise the cap if needed, and exclude samples requested at a lower one.

    Call this with `run` locked, after `calls` have been recorded.
    """
    output_cap = run.token_bounds.output_cap
    stale_exclusions = [
        Exclusion(ProviderFault.OUTPUT_CAP, call.cell, [sample.number for sample in call.samples])
        for call in calls
        if call.output_cap and call.output_cap < output_cap
    ]
    exclude_listed_samples(transaction, run, stale_exclusions)
    if not run.can_raise_output_cap:
        return
    max_truncated_count = (
        0
        if run.token_bounds.has_reasoning
        else max(2, run.stored_sample_count * _MAX_TRUNCATED_SHARE)
    )
    if run.truncated_count <= max_truncated_count:
        run.can_raise_output_cap = run.stored_sample_count < _MAX_TRIAL_SAMPLES
        return
    log.warning(
        "Run %s: replies were truncated at %d output tokens, so it restarts with %d.",
        *(run.public_id, output_cap, REASONING_OUTPUT_CAP),
    )
    run.can_raise_output_cap = False
    run.token_bounds = run.token_bounds.model_copy(update={"output_cap": REASONING_OUTPUT_CAP})
    set_max_output_tokens(transaction, run.id, REASONING_OUTPUT_CAP)
    exclude_samples(transaction, run, ProviderFault.OUTPUT_CAP)
    drain_run(transaction, run.id)
