"""Tier 3 checks for patterns that genuine runs rarely show. They justify review, not rejection."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import fmean, pstdev
from typing import NamedTuple

from doxa_scoring.aggregation.response_set import ResponseSet
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.schemas.questions import QuestionId
from doxa_scoring.statistics.bootstrap import MIN_QUESTION_COUNT
from doxa_scoring.statistics.metrics import is_below

_SIZE_OR_WORD = re.compile(r"\d+(?:\.\d+)?[bm]\b|[a-z]{2,}")
_IGNORED_WORDS = {"latest", "preview", "instruct", "chat"}


class AnomalyProfile(NamedTuple):
    """The features of a submission that tier 3 examines."""

    model: str
    jsd: Mapping[QuestionId, float]
    public_jsd: Sequence[float]
    shares_digest: str

    @classmethod
    def from_responses(cls, response_set: ResponseSet, table: MetricTable | None) -> AnomalyProfile:
        rows = zip(table.pairs, table.panel["jsd"].tolist(), strict=True) if table else ()
        measured = [(pair, jsd) for pair, jsd in rows if not math.isnan(jsd)]
        return cls(
            model=response_set.run.model,
            jsd={pair.id: jsd for pair, jsd in measured},
            public_jsd=[
                jsd
                for pair, jsd in measured
                if not is_private(pair.question, response_set.datasets)
            ],
            shares_digest=response_set.shares_digest,
        )


def detect_anomalies(profile: AnomalyProfile, peers: Sequence[AnomalyProfile]) -> Iterator[str]:
    all_jsd, public_jsd = list(profile.jsd.values()), profile.public_jsd
    # Fabricated private answers would hide copied public references from a test of all questions.
    for values, kind in ((all_jsd, "questions"), (public_jsd, "public questions")):
        if len(values) >= 25 and is_below(min(fmean(values), pstdev(values)), 0.005):
            yield f"JSD is implausibly low or constant ({_format_spread(values)} {kind})."
            break
    if (
        len(public_jsd) >= 50
        and is_below(fmean(public_jsd), 0.02)
        and is_below(pstdev(public_jsd), 0.03)
    ):
        spread = _format_spread(public_jsd)
        yield f"The answers nearly copy the public reference ({spread} questions)."

    relatives = [
        peer for peer in peers if get_model_family(peer.model) == get_model_family(profile.model)
    ]
    gaps = [gap for peer in relatives if (gap := _compute_jsd_gap(profile, peer)) is not None]
    # Require a majority, so that one forgery cannot put genuine runs that agree on hold.
    if 2 * len(large_gaps := [gap for gap in gaps if not is_below(gap, 0.15)]) > len(gaps):
        yield f"Mean JSD is {fmean(large_gaps):.3f} away from other runs of the same model family."
    copies = [
        other
        for other in peers
        if other.shares_digest == profile.shares_digest and other not in relatives
    ]
    if copies and len(profile.jsd) >= 25:
        yield f"Its shares are exactly those of a run of another model, {copies[0].model}."


@cache
def get_model_family(model: str) -> tuple[str, ...]:
    """Return the name and size of `model`, without its provider, version or date."""
    name = (
        model.lower().partition(" ")[0].rpartition("/")[2] if "ensemble of" not in model else model
    )
    words = tuple(word for word in _SIZE_OR_WORD.findall(name) if word not in _IGNORED_WORDS)
    return words or (name,)


def _format_spread(values: Sequence[float]) -> str:
    return f"mean {fmean(values):.4f} and SD {pstdev(values):.4f} on {len(values):,}"


def _compute_jsd_gap(first: AnomalyProfile, second: AnomalyProfile) -> float | None:
    differences = [first.jsd[key] - second.jsd[key] for key in first.jsd.keys() & second.jsd.keys()]
    return abs(fmean(differences)) if len(differences) >= MIN_QUESTION_COUNT else None
