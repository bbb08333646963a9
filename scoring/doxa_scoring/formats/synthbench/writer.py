"""Writes a result in SynthBench's format."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version

from doxa_core.domain.base import ImmutableModel
from doxa_core.errors import InputError
from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.formats.sample_export import SampleRow, escape_surrogates
from doxa_scoring.formats.synthbench.consistency import compute_totals
from doxa_scoring.formats.synthbench.schema import (
    AggregateMetrics,
    DoxaExtension,
    QuestionRow,
    RawResponse,
    ReportedScores,
    RunConfig,
    SynthBenchDocument,
    TokenUsage,
)
from doxa_scoring.schemas.questions import QuestionResult
from doxa_scoring.schemas.result import Result
from doxa_scoring.transforms.synthbench_convention import SYNTHBENCH_NOTE

_MAX_REPLY_LENGTH = 10_000


class _Reproducibility(ImmutableModel):
    seed: None = None
    model_revision_hash: str
    prompt_template_hash: str
    framework_version: str
    submitted_at: str


class _ExportDocument(SynthBenchDocument):
    reproducibility: _Reproducibility


def format_synthbench_json(result: Result, samples: Iterable[SampleRow] = ()) -> str:
    """Serialize `result`, which must follow SynthBench's convention.

    `samples` supplies one raw response per question.
    """
    questions = [
        question
        for question in result.questions
        if question.shares
        and (question.human_shares or (result.redacted and is_private(question, result.datasets)))
    ]
    if not any(question.human_shares for question in questions):
        raise InputError("SynthBench's format needs questions with answers from panel and people.")
    if len(datasets := sorted({question.dataset for question in questions})) > 1:
        raise InputError(
            f"SynthBench's format holds one dataset. Give --dataset, one of: {', '.join(datasets)}."
        )
    run, usage, rows = result.run, result.usage, [_build_row(question) for question in questions]
    totals, keys = compute_totals(rows), "\n".join(sorted(row.key for row in rows))
    tokens = TokenUsage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        call_count=usage.calls - usage.unmetered_calls,
        source="partial" if usage.unmetered_calls else "measured",
    )
    doxa_version = f"doxa {version('doxa')}"
    return _ExportDocument(
        benchmark="synthbench",
        version=doxa_version,
        timestamp=run.started_at,
        config=RunConfig(
            dataset=datasets[0],
            provider=run.model,
            samples_per_question=max(question.samples for question in questions),
            n_evaluated=len(rows),
            temperature=run.variant.temperature,
            prompt_template_hash=run.variant.template,
            question_set_hash=hashlib.sha256(keys.encode()).hexdigest(),
        ),
        scores=ReportedScores(
            **{name: totals[name] for name in ("sps", "p_dist", "p_rank", "p_refuse")}
        ),
        aggregate=AggregateMetrics(
            mean_jsd=totals["jsd"],
            mean_kendall_tau=totals["kendall_tau"],
            composite_parity=((totals["p_dist"] or 0) + (totals["p_rank"] or 0)) / 2,
            n_questions=len(rows),
            token_usage=tokens if usage.input_tokens else None,
        ),
        per_question=rows,
        doxa=DoxaExtension(
            convention=SYNTHBENCH_NOTE, run=run, samples=result.samples, usage=usage
        ),
        reproducibility=_Reproducibility(
            model_revision_hash=", ".join(run.answering_models) or run.model,
            prompt_template_hash=run.variant.template or "",
            framework_version=doxa_version,
            submitted_at=datetime.now(UTC).isoformat(timespec="seconds"),
        ),
        raw_responses=_select_raw_responses(rows, samples),
    ).model_dump_json(indent=1)


def _build_row(question: QuestionResult) -> QuestionRow:
    def map_to_options(shares: tuple[float, ...] | None) -> dict[str, float]:
        return dict(zip(question.options, shares, strict=True)) if shares else {}

    metrics = question.metrics
    return QuestionRow(
        key=question.key,
        text=question.text,
        options=question.options,
        human_distribution=map_to_options(question.human_shares) or None,
        model_distribution=map_to_options(question.shares),
        jsd=metrics.jsd if metrics else None,
        kendall_tau=metrics.kendall_tau if metrics else None,
        model_refusal_rate=question.refusal_rate,
        human_refusal_rate=question.human_refusal_rate,
        n_samples=round(question.n),
        n_parse_failures=question.unreadable,
        answer_withheld=not question.human_shares,
    )


def _select_raw_responses(
    rows: Iterable[QuestionRow], samples: Iterable[SampleRow]
) -> list[RawResponse]:
    """SynthBench accepts a reply as evidence only if its option has one full sample's share."""
    pending_rows = {row.key: row for row in rows if row.n_samples and row.model_refusal_rate != 1}
    replies = []
    for sample in samples:
        row = pending_rows.get(sample.question)
        if (
            row
            and sample.option
            and row.model_distribution[sample.option] * (row.n_samples or 0) >= 1
        ):
            text = escape_surrogates(sample.reply[:_MAX_REPLY_LENGTH])
            replies.append(RawResponse(key=row.key, raw_text=text, selected_option=sample.option))
            del pending_rows[row.key]
        if not pending_rows:
            break
    return replies
