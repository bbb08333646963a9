"""The input of evaluation: the responses of a run, a result file or an ensemble."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from doxa_core.domain.base import compute_hash
from doxa_core.domain.question import Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.review_split import TOPLINE
from doxa_scoring.schemas.effects import ConceptComparison, EffectId, Methodology
from doxa_scoring.schemas.questions import Distribution, QuestionId, ReferenceId
from doxa_scoring.schemas.result import Convention, PanelSummary, RunInfo, SampleCounts, UsageReport
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.statistics.contrasts import Contrast


class QuestionResponses(NamedTuple):
    question: Question
    distribution: Distribution
    groups: Mapping[str, Distribution]

    @property
    def id(self) -> QuestionId:
        return self.question.dataset, self.question.key


@dataclass(frozen=True)
class ResponseSet:
    run: RunInfo
    samples: SampleCounts
    usage: UsageReport
    panel: PanelSummary
    datasets: Mapping[str, BankInfo]
    question_responses: Sequence[QuestionResponses]
    has_trusted_references: bool
    """Whether the references come from the operator's bank, and not from a result file."""
    convention: Convention = "doxa"
    notes: tuple[str, ...] = ()
    reported_sps: float | None = None
    """The SPS in the source file."""
    methodology: Methodology | None = None
    concepts: Sequence[ConceptComparison] = ()
    ungrounded_shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By question key and option, the shares under the ungrounded condition."""
    contrasts: Mapping[EffectId, Mapping[str, Contrast]] = field(default_factory=dict)
    """By effect and question key, the per-persona contrasts of a run with several personas."""
    reported_effects: Mapping[EffectId, ScoreEstimate] = field(default_factory=dict)
    """The effects in the source file, which has no `contrasts` to recompute intervals from."""
    withheld_references: frozenset[ReferenceId] = frozenset()
    """The references that were removed from the questions for publication."""
    source: str | None = None
    """The path of the source file, if any."""

    @property
    def label(self) -> str:
        """The name to use in messages."""
        return self.source or f"run {self.run.id} ({self.run.name})"

    @property
    def questions(self) -> list[Question]:
        return [responses.question for responses in self.question_responses]

    @property
    def sampled_questions(self) -> list[Question]:
        """The questions that have any sample, parsed or not."""
        return [
            question
            for question, distribution, _ in self.question_responses
            if distribution.samples or distribution.shares
        ]

    @property
    def dataset_names(self) -> set[str]:
        """The datasets that the questions belong to."""
        return {question.dataset for question in self.questions}

    @property
    def has_references(self) -> bool:
        references = (question.references for question in self.questions)
        return bool(self.withheld_references) or any(references)

    def is_topline(self, question: Question) -> bool:
        """Return whether `question` is a survey topline, which a review benchmark scores apart."""
        return question.family == TOPLINE and any(
            info.review_split for info in self.datasets.values()
        )

    def select_questions(self, ids: Container[QuestionId]) -> Self:
        """Return a copy with only the questions in `ids`, sorted by id."""
        selected = [responses for responses in self.question_responses if responses.id in ids]
        return replace(
            self, question_responses=sorted(selected, key=lambda responses: responses.id)
        )

    @property
    def shares_digest(self) -> str:
        """A hash of the question ids and shares, to four decimal places, in any order."""
        # Omit uniform shares, which a convention may have imputed.
        distributions = (
            (
                responses.id,
                sorted(zip(responses.question.option_texts, _round_shares(shares), strict=True)),
            )
            for responses in self.question_responses
            if (shares := responses.distribution.shares) and len(set(shares)) > 1
        )
        return compute_hash(
            [sorted(responses.id for responses in self.question_responses), sorted(distributions)]
        )


def _round_shares(shares: Sequence[float]) -> list[float]:
    return [round(round(share, 9), 4) for share in shares]
