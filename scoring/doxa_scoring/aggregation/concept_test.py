"""Concept tests: which of several questions has the highest favourable share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from doxa_core.domain.question import Question, Role
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.schemas.effects import ConceptComparison, ConceptRanking
from doxa_scoring.statistics.contrasts import (
    WeightedShare,
    compute_difference,
    compute_share,
    estimate_share,
)
from doxa_scoring.statistics.intervals import ALPHA
from doxa_scoring.statistics.persona_responses import PersonaMask
from doxa_scoring.statistics.vectorization import get_role_indicator

_GROUPS_ALPHA = 0.01
"""The part of `ALPHA` divided among a test's groups (Bonferroni). The panel has the remainder."""


class ConceptTest:
    """Compares questions on their favourable shares, paired by persona."""

    def __init__(self, aggregator: TallyAggregator, questions: Mapping[int, Question]) -> None:
        """`questions` maps the design's question indexes to the concepts."""
        self._concepts = {
            question.key: (
                aggregator.get_persona_responses(index),
                get_role_indicator(question, Role.FAVOURABLE),
            )
            for index, question in questions.items()
        }
        masks = [responses.respondent_mask for responses, _ in self._concepts.values()]
        self._respondent_mask = np.all(masks, axis=0)

    def has_respondents(self, mask: PersonaMask) -> bool:
        """Return whether any persona in `mask` answered every concept."""
        return bool((mask & self._respondent_mask).any())

    def compute_shares(self, mask: PersonaMask) -> dict[str, WeightedShare]:
        """Return by key the favourable share of the personas in `mask` that answered all."""
        respondents = mask & self._respondent_mask
        return {
            key: compute_share(responses.select_personas(respondents), favourable)
            for key, (responses, favourable) in self._concepts.items()
        }

    def rank_concepts(self, mask: PersonaMask, alpha: float = ALPHA) -> ConceptRanking:
        """The leader wins only if its lead over every other concept is significant at `alpha`."""
        shares = self.compute_shares(mask)
        leader, *others = sorted(shares, key=lambda key: shares[key].value, reverse=True)
        leads = [compute_difference(shares[key], shares[leader], alpha).estimate for key in others]
        return ConceptRanking(
            personas=int((mask & self._respondent_mask).sum()),
            favourable={key: estimate_share(share) for key, share in shares.items()},
            leader=leader,
            runner_up=others[0],
            lead=leads[0],
            winner=leader if all((lead.low or 0) > 0 for lead in leads) else None,
        )


def compare_concepts(
    questions: Sequence[Question],
    aggregator: TallyAggregator,
    headline_mask: PersonaMask,
    group_masks: Mapping[str, PersonaMask],
) -> list[ConceptComparison]:
    """Run a concept test on each set of `questions` that differ only in their stimulus."""
    comparisons = []
    for concepts in _find_concept_sets(questions):
        test = ConceptTest(aggregator, concepts)
        if not test.has_respondents(headline_mask):
            continue
        masks = {group: mask for group, mask in group_masks.items() if test.has_respondents(mask)}
        overall = test.rank_concepts(headline_mask, ALPHA - _GROUPS_ALPHA if masks else ALPHA)
        groups = {
            group: test.rank_concepts(mask, _GROUPS_ALPHA / len(masks))
            for group, mask in masks.items()
        }
        first, *_ = concepts.values()
        comparisons.append(
            ConceptComparison(
                dataset=first.dataset, text=first.text, overall=overall, groups=groups
            )
        )
    return comparisons


def _find_concept_sets(questions: Sequence[Question]) -> list[dict[int, Question]]:
    by_wording = defaultdict[object, dict[int, Question]](dict)
    for index, question in enumerate(questions):
        if question.stimulus and get_role_indicator(question, Role.FAVOURABLE).any():
            scope = question.dataset, question.wave, question.universe
            by_wording[scope, question.text, question.options][index] = question
    return [concepts for concepts in by_wording.values() if len(concepts) > 1]
