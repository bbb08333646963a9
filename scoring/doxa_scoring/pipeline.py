"""The scoring pipeline. Data flows through five stages, and never backward.

1. Load: read a run's tallies from the database (`aggregation.run_loader`).
2. Aggregate: reduce the tallies to a `ResponseSet` (`aggregation`). A result file enters the
   pipeline here, already aggregated (`formats`).
3. Transform: map response sets to a response set, by alignment to a bank or by building an
   ensemble (`transforms`), or by removing withheld references (`publication.aggregate_plan`).
4. Evaluate: compute a `Result` from a response set (`evaluation`, `analyses`).
5. Redact: remove from the result what may not be published (`publication.redaction`).

The parity card summarizes the result that readers see, so it is added after the last stage.
"""

from doxa_core.errors import InputError
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_core.storage.database import Database
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.aggregation.run_loader import aggregate_run, load_run_record
from doxa_scoring.analyses.convergence import compute_convergence
from doxa_scoring.analyses.drift import compute_drift
from doxa_scoring.analyses.notes import list_notes
from doxa_scoring.analyses.parity_card import add_parity_card
from doxa_scoring.analyses.review_benchmark import score_review_benchmark
from doxa_scoring.analyses.stress_test import (
    summarize_off_options,
    summarize_order_effect,
    summarize_stress_test,
)
from doxa_scoring.evaluation.cost import add_unit_costs
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.private_holdout import check_holdout
from doxa_scoring.evaluation.question_metrics import build_question_results
from doxa_scoring.evaluation.subgroups import score_groups
from doxa_scoring.evaluation.summary import summarize_breakdowns, summarize_scores
from doxa_scoring.evaluation.validity import build_validity
from doxa_scoring.schemas.result import Result
from doxa_scoring.statistics.metrics import METRIC_VERSIONS
lazy from doxa_scoring.publication.aggregate_plan import PublicationPlan, plan_publication
lazy from doxa_scoring.publication.redaction import redact_result


def score_run(database: Database, reference: str) -> Result:
    """Load, aggregate and evaluate the run that `reference` names."""
    record = load_run_record(database, reference)
    response_set = aggregate_run(record)
    return score_responses(response_set)


def score_responses(
    response_set: ResponseSet, *, minimum_group_n: float = LOW_SAMPLE_THRESHOLD
) -> Result:
    """Evaluate `response_set` for the operator, with nothing redacted."""
    result = _evaluate_responses(response_set, minimum_group_n)
    return add_parity_card(result)


def score_for_publication(
    response_set: ResponseSet, *, minimum_group_n: float = LOW_SAMPLE_THRESHOLD
) -> Result:
    """Evaluate and redact `response_set`, as a result that is published on its own."""
    (plan,) = plan_publication([response_set], minimum_group_n)
    return build_public_result(plan)


def build_public_result(plan: PublicationPlan) -> Result:
    """Evaluate and redact the response set of `plan`."""
    result = _evaluate_responses(plan.response_set, plan.minimum_group_n)
    redacted = redact_result(result, plan)
    return add_parity_card(redacted)


def _evaluate_responses(response_set: ResponseSet, minimum_group_n: float) -> Result:
    if not response_set.question_responses:
        raise InputError("There is no question to score.")
    questions = build_question_results(response_set.question_responses)
    table = MetricTable.from_responses(response_set)
    headline = summarize_scores(table) if table else None
    sps = headline.scores.sps.value if headline else None
    keys = {question.key for question in questions}
    return Result(
        metric_versions=METRIC_VERSIONS,
        convention=response_set.convention,
        run=response_set.run,
        samples=response_set.samples,
        usage=add_unit_costs(response_set, sps),
        validity=build_validity(response_set, questions),
        scores=headline.scores if headline else None,
        index=headline.index if headline else None,
        anchors=headline.anchors if headline else None,
        holdout=check_holdout(response_set, table) if table else None,
        subgroups=score_groups(response_set, minimum_group_n),
        reviews=score_review_benchmark(response_set),
        stress=summarize_stress_test(response_set),
        order_effect=summarize_order_effect(response_set),
        off_options=summarize_off_options(response_set),
        concepts=[
            comparison
            for comparison in response_set.concepts
            if comparison.overall.favourable.keys() <= keys
        ],
        protocol=response_set.methodology,
        breakdowns=summarize_breakdowns(table) if table else {},
        convergence=compute_convergence(table) if table else [],
        drift=compute_drift(response_set),
        notes=list_notes(response_set, questions, sps),
        panel=response_set.panel,
        datasets=dict(response_set.datasets),
        questions=questions,
    )
