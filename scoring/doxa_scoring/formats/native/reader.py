"""The input adapter for Doxa results, in a file or in memory."""

from functools import partial

from doxa_core.domain.question import EVERYONE, Option, Question, Reference
from doxa_core.errors import InputError
from doxa_core.formats.documents import validate_document
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.aggregation.usage import reprice_usage
from doxa_scoring.evaluation.question_metrics import DESCRIPTIVE_FIELDS
from doxa_scoring.formats.native.consistency import iter_reported_values
from doxa_scoring.formats.native.upgrade import UPGRADE_NOTE, needs_upgrade, upgrade_result
from doxa_scoring.formats.result_file import (
    ResultFile,
    check_options,
    check_questions,
    validate_shares,
)
from doxa_scoring.schemas.effects import FIRST_POSITION, STRESS_METRICS, EffectId
from doxa_scoring.schemas.questions import Distribution, QuestionResult, ScoredDistribution
from doxa_scoring.schemas.result import Convention, Result
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.metrics import is_below
from doxa_scoring.statistics.vectorization import IncompleteReference

_PER_OPTION_FIELDS = ("shares", "low", "high", "human_shares", "human_counts", "positions", "roles")


def parse_native_file(data: object, source: str) -> ResultFile:
    """Parse the JSON `data` of the file `source`. Errors have a `location` but no `path`."""
    result = validate_document(Result, data, None)
    return ResultFile(
        convert_result(result, source),
        partial(iter_reported_values, result),
        has_withheld_references=result.redacted,
        unscored_references=frozenset(result.unscored_references),
        minimum_group_n=result.subgroups.minimum_n if result.subgroups else LOW_SAMPLE_THRESHOLD,
    )


def convert_result(result: Result, source: str | None = None) -> ResponseSet:
    """Validate a user-supplied `result`, and return its responses with untrusted references."""
    if is_outdated := needs_upgrade(result):
        result = upgrade_result(result)
    check_questions([(row.dataset, row.key) for row in result.questions], "questions")
    usage = result.usage
    # An ensemble's tokens belong to several models, and so have no single price.
    if not result.run.members:
        usage = reprice_usage(usage, result.run.model, result.samples.done)
    return ResponseSet(
        run=result.run,
        samples=result.samples,
        usage=usage,
        panel=result.panel,
        datasets=result.datasets,
        question_responses=[
            _convert_question(row, result.convention, f"questions.{index}")
            for index, row in enumerate(result.questions)
        ],
        has_trusted_references=False,
        convention=result.convention,
        methodology=result.protocol,
        concepts=result.concepts,
        ungrounded_shares=result.reviews.ungrounded_shares if result.reviews else {},
        reported_sps=result.scores.sps.value if result.scores else None,
        reported_effects={} if is_outdated else _collect_effects(result),
        notes=(UPGRADE_NOTE,) * is_outdated,
        source=source,
    )


def _convert_question(row: QuestionResult, convention: Convention, field: str) -> QuestionResponses:
    check_options(row.options, f"{field}.options")
    if EVERYONE in row.groups:
        raise InputError("has a group with no name.", location=f"{field}.groups")
    distributions, references = {}, {}
    for group, scored in ({EVERYONE: row} | row.groups).items():
        group_field = f"{field}.groups.{group}" if group else field
        _check_lengths(scored, len(row.options), group_field)
        distributions[group] = _convert_distribution(scored, convention, group_field)
        if scored.human_shares:
            has_refusal_rate = convention == "doxa" or scored.human_refusal_rate is not None
            references[group] = (Reference if has_refusal_rate else IncompleteReference)(
                shares=validate_shares(scored.human_shares, f"{group_field}.human_shares"),
                counts=scored.human_counts,
                n=scored.human_n,
                n_effective=scored.human_n_effective,
                refusal_rate=scored.human_declined,
            )
    question = Question(
        **{name: getattr(row, name) for name in DESCRIPTIVE_FIELDS},
        options=tuple(
            Option(text=text, position=position, role=role)
            for text, position, role in zip(row.options, row.positions, row.roles, strict=True)
        ),
        references=references,
    )
    return QuestionResponses(question, distributions.pop(EVERYONE), distributions)


def _check_lengths(scored: ScoredDistribution, option_count: int, field: str) -> None:
    for name in _PER_OPTION_FIELDS:
        if (values := getattr(scored, name, None)) is not None and len(values) != option_count:
            raise InputError(
                f"has {len(values)} values for {option_count} options.", location=f"{field}.{name}"
            )


def _convert_distribution(
    scored: ScoredDistribution, convention: Convention, field: str
) -> Distribution:
    values = {name: getattr(scored, name) for name in Distribution.model_fields}
    if scored.shares:
        values["shares"] = validate_shares(scored.shares, f"{field}.shares")
        if scored.declined is None and convention == "doxa":
            raise InputError("is required with shares.", location=f"{field}.declined")
    elif scored.declined is not None and is_below(scored.declined, 1):
        raise InputError("are required unless all declined.", location=f"{field}.shares")
    return Distribution(**values)


def _collect_effects(result: Result) -> dict[EffectId, ScoreEstimate]:
    order = {FIRST_POSITION: result.order_effect.first_position} if result.order_effect else {}
    return order | {
        (condition, name): getattr(stress, name)
        for condition, stress in result.stress.items()
        for name in STRESS_METRICS
    }
