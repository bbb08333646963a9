"""The cost of a run per question and per SPS point."""

from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.schemas.result import UsageReport


def add_unit_costs(response_set: ResponseSet, sps: float | None) -> UsageReport:
    cost = response_set.usage.cost_usd
    # A partial run has paid for only a part of each question.
    complete_cost = None if response_set.run.incomplete else cost
    return response_set.usage.model_copy(
        update={
            "cost_per_100q": None
            if complete_cost is None
            else 100 * complete_cost / len(response_set.question_responses),
            "cost_per_sps_point": cost / sps if cost is not None and sps else None,
        }
    )
