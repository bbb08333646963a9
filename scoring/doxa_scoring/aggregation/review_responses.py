"""The review benchmark's inputs from a run, other than the headline distributions."""

from typing import NamedTuple

from doxa_core.domain.manifest import StudyMetadata
from doxa_core.storage.repositories.tallies import RunRecord
from doxa_scoring.aggregation.distributions import compute_distributions
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.statistics.persona_responses import PersonaMask

_UNGROUNDED = "ungrounded"


class SplitFlags(NamedTuple):
    random_split: bool
    upper_bound: bool


def get_split_flags(metadata: StudyMetadata) -> SplitFlags:
    splits = [info.review_split for info in metadata.datasets.values() if info.review_split]
    is_random = any(split.facts.method == "random" for split in splits)
    has_unknown_origin = any(split.grounding != metadata.panel.grounding for split in splits)
    return SplitFlags(random_split=is_random, upper_bound=is_random or has_unknown_origin)


def compute_ungrounded_shares(record: RunRecord, mask: PersonaMask) -> dict[str, dict[str, float]]:
    """Return by question key and option the shares under the ungrounded condition."""
    design = record.design
    if _UNGROUNDED not in design.manifest.conditions:
        return {}
    distributions = compute_distributions(
        TallyAggregator(design, record.tallies, _UNGROUNDED), mask
    )
    return {
        question.key: dict(zip(question.option_texts, shares, strict=True))
        for index, question in enumerate(design.questions)
        if index in distributions and (shares := distributions[index].shares)
    }
