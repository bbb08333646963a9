"""The notes of a result: where its scores come from, and what limits them."""

from collections.abc import Container, Iterator, Sequence

from doxa_core.domain.question import EVERYONE
from doxa_core.limits import LOW_SAMPLE_THRESHOLD
from doxa_core.utils.text import format_count, format_truncated_list
from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.schemas.questions import QuestionResult, ReferenceId
from doxa_scoring.transforms.synthbench_convention import SYNTHBENCH_NOTE


def list_notes(
    response_set: ResponseSet, questions: Sequence[QuestionResult], sps: float | None
) -> list[str]:
    return [
        *_list_provenance_notes(response_set, sps),
        *_list_caveats(questions, response_set.withheld_references),
    ]


def _list_provenance_notes(response_set: ResponseSet, sps: float | None) -> Iterator[str]:
    if response_set.convention == "synthbench":
        yield SYNTHBENCH_NOTE
    reported = response_set.reported_sps
    if reported is not None and not response_set.has_references:
        yield "Not rescored: the file has no human answers. Give --bank."
    # The reported SPS covers withheld questions, and would reveal their scores by subtraction.
    elif reported and sps and abs(reported - sps) > 1e-4 and not response_set.withheld_references:
        yield f"Rescored from its distributions: the file itself reports an SPS of {reported:.4f}."
    yield from response_set.notes


def _list_caveats(
    rows: Sequence[QuestionResult], withheld: Container[ReferenceId]
) -> Iterator[str]:
    def describe_rows(subset: Sequence[QuestionResult]) -> str:
        keys = format_truncated_list([row.key for row in subset], 5)
        return format_count(len(subset), "question") + f" ({keys})" * (len(subset) < len(rows))

    responded = [row for row in rows if row.has_responses]
    disclosed = (row for row in rows if (row.dataset, row.key, EVERYONE) not in withheld)
    if unreferenced := [row for row in disclosed if not row.human_shares]:
        yield f"Not checked against people: no human answers for {describe_rows(unreferenced)}."
    if unanswered := [row for row in rows if not row.shares]:
        yield f"No answer, and so no distribution, for {describe_rows(unanswered)}."
    if low_sample := [row for row in responded if row.thin]:
        yield (
            f"Thin: under {LOW_SAMPLE_THRESHOLD} samples for {describe_rows(low_sample)}. "
            "100 is publication grade."
        )
    if with_nonresponse := [row for row in responded if row.unheard_weight]:
        max_weight = max(row.unheard_weight for row in with_nonresponse)
        yield (
            f"Up to {max_weight:.1%} of the panel's weight has no readable sample on "
            f"{describe_rows(with_nonresponse)}."
        )
    if without_rate := [
        row for row in responded if row.metrics and row.metrics.refusal_gap is None
    ]:
        yield (
            f"No refusal rate is stated for {describe_rows(without_rate)}, which P_refuse leaves "
            "out."
            + " SPS is the mean of P_dist and P_rank."
            * (len(without_rate) == len(responded))
        )
    if any(row.stated for row in responded):
        yield (
            "Each sample is a whole distribution, so there is no thin mark, and intervals of "
            "shares and the noise floor need 2 or more personas."
        )
    distributions = (*(row, *row.groups.values()) for row in rows)
    if any(distribution.interval == "panel" for distribution in distributions):
        yield "Where one persona answers, a share's interval covers only that prompt's sampling."
