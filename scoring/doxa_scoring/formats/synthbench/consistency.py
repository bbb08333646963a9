"""Checks that the values in a SynthBench file follow from its distributions."""

from collections.abc import Iterator, Sequence

import numpy as np

from doxa_scoring.formats.result_file import ReportedValue
from doxa_scoring.formats.synthbench.schema import QuestionRow, SynthBenchDocument
from doxa_scoring.schemas.result import Result
from doxa_scoring.schemas.scores import convert_nan_to_none
from doxa_scoring.statistics.metrics import add_sps, compute_column_means, propagate_nan

_TOLERANCE = 1e-3
"""SynthBench rounds shares to four decimal places."""


def list_contradictions(document: SynthBenchDocument) -> list[str]:
    """A raw response is one sample, so its option must have at least one sample's share."""
    rows = {row.key: row for row in document.per_question}
    messages = []
    for index, response in enumerate(document.raw_responses or ()):
        if (row := rows.get(response.key)) and (option := response.selected_option):
            share = row.model_distribution.get(option, 0)
            if not share or (row.n_samples and share + _TOLERANCE < 1 / row.n_samples):
                messages.append(
                    f"raw_responses.{index} selects {option!r} for question {row.key!r}, but its "
                    f"share in model_distribution is {share:g}, which is under one sample."
                )
    return messages


def iter_reported_values(document: SynthBenchDocument, rescored: Result) -> Iterator[ReportedValue]:
    """Pair each row's metrics with those of `rescored`, and the totals with the rows' means."""
    rows = zip(document.per_question, rescored.questions, strict=True)
    for index, (row, rescored_row) in enumerate(rows):
        field = f"per_question.{index}"
        if _is_all_zero(row.model_distribution) or _is_all_zero(row.human_distribution):
            # Old files give such a row the worst JSD. Doxa omits it or imputes uniform shares.
            yield ReportedValue(f"{field}.jsd", row.jsd, 1, _TOLERANCE)
            continue
        jsd, tau = (getattr(rescored_row.metrics, name, None) for name in ("jsd", "kendall_tau"))
        yield ReportedValue(f"{field}.jsd", row.jsd, jsd, _TOLERANCE)
        # Rounding may have created the ties, and so changed τ.
        if not _has_ties(rescored_row.human_shares or ()):
            yield ReportedValue(f"{field}.kendall_tau", row.kendall_tau, tau, _TOLERANCE)
    totals = compute_totals(document.per_question)
    scores, aggregate = document.scores, document.aggregate
    for field, reported, name in (
        ("aggregate.mean_jsd", aggregate.mean_jsd, "jsd"),
        ("aggregate.mean_kendall_tau", aggregate.mean_kendall_tau, "kendall_tau"),
        ("scores.p_dist", scores.p_dist, "p_dist"),
        ("scores.p_rank", scores.p_rank, "p_rank"),
        ("scores.p_refuse", scores.p_refuse if totals["p_refuse"] else None, "p_refuse"),
    ):
        yield ReportedValue(field, reported, totals[name], _TOLERANCE)
    parts = [totals["p_dist"], totals["p_rank"], totals["p_refuse"], scores.p_sub, scores.p_cond]
    yield _pair_composite("scores.sps", scores.sps, parts)
    yield _pair_composite("aggregate.composite_parity", aggregate.composite_parity, parts)


def compute_totals(rows: Sequence[QuestionRow]) -> dict[str, float | None]:
    """Return the means and scores that follow from the metrics reported in `rows`."""
    table = [
        (row.jsd, row.kendall_tau, row.model_refusal_rate, row.human_refusal_rate) for row in rows
    ]
    jsd, tau, model_rates, human_rates = np.array(table, dtype=np.float64).T
    columns = {
        "jsd": jsd,
        "kendall_tau": tau,
        "refusal_gap": propagate_nan(np.abs(model_rates - human_rates), jsd),
    }
    totals = add_sps(compute_column_means(columns))
    return {name: convert_nan_to_none(value) for name, value in totals.items()}


def _pair_composite(
    field: str, reported: float | None, parts: Sequence[float | None]
) -> ReportedValue:
    """Accept the mean of the first 3, 2 or 5 `parts`: SynthBench versions have used each."""
    subsets = ([part for part in parts[:count] if part is not None] for count in (3, 2, 5))
    candidates = [
        ReportedValue(field, reported, sum(subset) / len(subset) if subset else None, _TOLERANCE)
        for subset in subsets
    ]
    return next((value for value in candidates if value.is_consistent), candidates[0])


def _is_all_zero(distribution: dict[str, float] | None) -> bool:
    return distribution is not None and not any(distribution.values())


def _has_ties(shares: Sequence[float]) -> bool:
    return len(set(shares)) < len(shares)
