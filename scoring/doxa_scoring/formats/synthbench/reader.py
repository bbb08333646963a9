"""The input adapter for every version of SynthBench's result file."""

from collections.abc import Sequence
from functools import partial

from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import EVERYONE, Option, Question, Reference
from doxa_core.errors import InputError
from doxa_core.formats.documents import validate_document
from doxa_core.parsing.elicitation import ELICITATIONS
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.aggregation.usage import estimate_usage, reprice_usage
from doxa_scoring.formats.result_file import (
    ResultFile,
    check_options,
    check_questions,
    validate_shares,
)
from doxa_scoring.formats.synthbench.consistency import iter_reported_values, list_contradictions
from doxa_scoring.formats.synthbench.schema import QuestionRow, SynthBenchDocument
from doxa_scoring.schemas.field_types import MAX_MAGNITUDE
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import PanelSummary, RunInfo, SampleCounts, UsageReport, Variant
from doxa_scoring.statistics.vectorization import IncompleteReference


def parse_synthbench_file(data: object, source: str) -> ResultFile:
    """Parse the JSON `data` of the file `source`. Errors have a `location` but no `path`."""
    document = validate_document(SynthBenchDocument, data, None)
    rows, reported_count = document.per_question, document.aggregate.n_questions
    check_questions([("", row.key) for row in rows], "per_question")
    if reported_count not in (None, len(rows)):
        message = f"is {reported_count}, but per_question lists {len(rows)}."
        raise InputError(message, location="aggregate.n_questions")
    question_responses = [
        _convert_row(row, document, f"per_question.{index}") for index, row in enumerate(rows)
    ]
    distributions = [responses.distribution for responses in question_responses]
    samples = document.doxa.samples if document.doxa else _count_samples(distributions)
    response_set = ResponseSet(
        run=_build_run_info(document, distributions),
        samples=samples,
        usage=_build_usage(document, samples.done),
        panel=PanelSummary(),
        datasets={},
        question_responses=question_responses,
        has_trusted_references=False,
        convention="synthbench",
        reported_sps=document.scores.sps,
        source=source,
    )
    return ResultFile(
        response_set,
        partial(iter_reported_values, document),
        has_withheld_references=any(
            row.human_distribution is None and row.jsd is not None for row in rows
        ),
        contradictions=list_contradictions(document),
    )


def _convert_row(row: QuestionRow, document: SynthBenchDocument, field: str) -> QuestionResponses:
    human_shares, model_shares = row.human_distribution or {}, row.model_distribution
    # SynthBench merges duplicate options, and scores every option in the human distribution.
    options = tuple(dict.fromkeys([*(row.options or human_shares | model_shares), *human_shares]))
    if unknown := [option for option in model_shares if option not in options]:
        message = f"has {unknown[0]!r}, which is not one of the options."
        raise InputError(message, location=f"{field}.model_distribution")
    check_options(options, f"{field}.options")

    def order_shares(shares: dict[str, float], name: str) -> tuple[float, ...]:
        return validate_shares([shares.get(option, 0.0) for option in options], f"{field}.{name}")

    references = {}
    if any(human_shares.values()):
        reference_type = IncompleteReference if row.human_refusal_rate is None else Reference
        references[EVERYONE] = reference_type(
            shares=order_shares(human_shares, "human_distribution"),
            refusal_rate=row.human_refusal_rate,
        )
    config, extension = document.config, document.doxa
    question = Question(
        key=row.key,
        text=row.text,
        options=tuple(Option(text=option) for option in options),
        references=references,
        dataset=config.dataset,
        wave=str(row.temporal_year or ""),
    )
    n = (config.samples_per_question or 0) if row.n_samples is None else row.n_samples
    if not any(model_shares.values()):
        model_shares = dict.fromkeys(options, 1 / len(options))
    strategy = ELICITATIONS.get((extension.run.variant if extension else config).elicitation or "")
    distribution = Distribution(
        shares=order_shares(model_shares, "model_distribution"),
        declined=row.model_refusal_rate,
        n=min(n, MAX_MAGNITUDE),
        samples=n + row.n_parse_failures,
        unreadable=row.n_parse_failures,
        personas=extension.run.variant.personas if extension else None,
        stated=strategy is not None and strategy.is_probabilistic,
    )
    return QuestionResponses(question, distribution, {})


def _build_run_info(document: SynthBenchDocument, distributions: Sequence[Distribution]) -> RunInfo:
    config = document.config
    if extension := document.doxa:
        return extension.run.model_copy(update={"model": config.provider})
    variant = Variant(
        id="",
        temperature=config.temperature,
        reasoning_effort=config.effort,
        elicitation=config.elicitation or "text",
        template=config.prompt_template_hash,
        panel=compute_hash(config.persona_pack)[:12] if config.persona_pack else None,
        samples=config.samples_per_question,
    )
    variant_id = compute_hash([config.provider, variant.model_dump()])[:12]
    return RunInfo(
        id=compute_hash([variant_id, [distribution.shares for distribution in distributions]])[:8],
        name=config.dataset,
        model=config.provider,
        status="complete",
        simulated=config.provider.startswith("simulated"),
        variant=variant.model_copy(update={"id": variant_id}),
        started_at=document.timestamp,
    )


def _build_usage(document: SynthBenchDocument, sample_count: int) -> UsageReport:
    name = document.config.provider.partition(" ")[0]
    model, tokens = name.removeprefix("raw-"), document.aggregate.token_usage
    if extension := document.doxa:
        usage = extension.usage
        return usage if extension.run.members else reprice_usage(usage, model, sample_count)
    if name.endswith("-baseline"):
        return UsageReport(cost_usd=0)
    if not (tokens and tokens.input_tokens and tokens.call_count):
        return estimate_usage(sample_count, model)
    # SynthBench makes one call per sample.
    unmetered_count = max(0, sample_count - tokens.call_count)
    usage = UsageReport(
        calls=tokens.call_count + unmetered_count,
        unmetered_calls=unmetered_count,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
    )
    return reprice_usage(usage, model, sample_count)


def _count_samples(distributions: Sequence[Distribution]) -> SampleCounts:
    total = sum(distribution.samples for distribution in distributions)
    unparsed_count = sum(distribution.unreadable for distribution in distributions)
    refusal_count = sum(
        round(distribution.n * (distribution.declined or 0)) for distribution in distributions
    )
    return SampleCounts(
        planned=total,
        done=total,
        answer=total - unparsed_count - refusal_count,
        refusal=refusal_count,
        unparsed=unparsed_count,
    )
