"""The pipeline from review files to questions, personas and evidence.

The test reviews determine only which questions are kept and their references. Everything in a
prompt derives from the training reviews.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from doxa.importers.app_reviews.clustering import PERSONA_MODEL, Cluster, find_clusters
from doxa.importers.app_reviews.corpus import ReviewCorpus
from doxa.importers.app_reviews.custom_questions import CustomBank, read_custom_banks
from doxa.importers.app_reviews.loader import read_reviews
from doxa.importers.app_reviews.persona_builder import AUDIENCE, build_persona
from doxa.importers.app_reviews.question_generators import (
    MIN_TEST_REVIEWS,
    QuestionFamily,
    QuestionSpec,
    generate_candidates,
    select_round_robin,
)
from doxa.importers.app_reviews.retrieval import EvidenceRetriever
from doxa.importers.app_reviews.themes import Topic, Topics
from doxa.importers.app_reviews.train_test_split import SplitRule, TrainTestSplit, split_reviews
from doxa.importers.app_reviews.vectorizer import ReviewVectorizer
from doxa.importers.common.import_warnings import ImportWarnings
from doxa_core.domain.persona import Persona
from doxa_core.domain.question import EVERYONE, Question
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.review_split import ReviewSplit, SplitMetadata, compute_grounding_hash
from doxa_core.domain.study import Evidence
from doxa_core.errors import InputError
from doxa_core.utils.text import format_count

DATASET = "reviews"


@dataclass(frozen=True)
class ReviewImportOptions:
    files: Sequence[Path]
    topics: Topics
    split_rule: SplitRule
    families: Collection[QuestionFamily]
    max_questions: int
    max_personas: int
    """Per audience."""
    quote_count: int
    default_category: str
    is_day_first: bool | None
    questions_path: Path | None
    toplines_path: Path | None
    encoding: str | None = None


@dataclass(frozen=True)
class ReviewStudy:
    split_metadata: SplitMetadata
    info: BankInfo
    questions: Sequence[Question]
    custom_banks: Sequence[CustomBank]
    personas: Sequence[Persona]
    weights: dict[tuple[str, str], int]
    evidence: Evidence


def import_reviews(options: ReviewImportOptions, warnings: ImportWarnings) -> ReviewStudy:
    reviews = read_reviews(options.files, options.is_day_first, warnings, options.encoding)
    partition = split_reviews(reviews, options.split_rule)
    training = ReviewCorpus(partition.training, options.topics)
    test = ReviewCorpus(partition.test, options.topics)
    skipped_apps = [app for app in test.apps if not len(training.get_app_rows(app))]
    split_metadata = _build_split_metadata(partition, skipped_apps, warnings)
    audiences = training.list_audiences(options.default_category)
    candidate_specs = generate_candidates(training, audiences, options.topics, options.families)
    specs = _select_answerable(options, candidate_specs, test, warnings)
    keys = {spec.key for spec in specs}
    custom_banks = read_custom_banks(options.questions_path, options.toplines_path, audiences, keys)

    vectorizer = ReviewVectorizer([review.text for review in training.reviews])
    clusters = {
        audience.name: find_clusters(training, vectorizer, audience, options.max_personas)
        for audience in audiences
    }
    personas = [build_persona(cluster, training) for cluster in chain(*clusters.values())]
    retriever = EvidenceRetriever(training, options.quote_count)
    cells = [(spec, cluster) for spec in specs for cluster in clusters[spec.audience.name]]
    evidence = {
        (spec.key, cluster.key): retriever.retrieve_for_spec(spec, cluster)
        for spec, cluster in cells
    } | {
        (question.key, cluster.key): retriever.retrieve_for_question(question, cluster)
        for bank in custom_banks
        for question in bank.questions
        for cluster in clusters[question.audience]
    }
    evidence = {cell: text for cell, text in evidence.items() if text}

    review_split = ReviewSplit(
        facts=split_metadata,
        grounding=compute_grounding_hash(
            (persona.description for persona in personas), evidence, keys
        ),
        priors={spec.key: _compute_prior(spec, training) for spec in specs},
        pairs={
            spec.key: spec.count_stars(test)
            for spec in specs
            if spec.family is QuestionFamily.PAIRWISE
        },
    )
    return ReviewStudy(
        split_metadata=split_metadata,
        info=BankInfo(dataset=DATASET, review_split=review_split),
        questions=[_build_question(spec, test) for spec in specs],
        custom_banks=custom_banks,
        personas=personas,
        weights=_compute_cell_weights(cells, training),
        evidence=evidence,
    )


def _build_split_metadata(
    partition: TrainTestSplit, skipped_apps: Sequence[str], warnings: ImportWarnings
) -> SplitMetadata:
    """Describe `partition`. Raise InputError if a time split leaves either side empty."""
    days = [
        review.day
        for reviews in (partition.training, partition.test)
        for review in reviews[:1] + reviews[-1:]
    ]
    span = f"The reviews run from {min(days)} to {max(days)}"
    if partition.test_from and not partition.training:
        cause = (
            f"none is from before {partition.test_from}, so there is nothing to make personas of"
        )
        raise InputError(f"{span}: {cause}. Lower --test-days, or give a later --test-from.")
    if partition.test_from and not partition.test:
        raise InputError(f"{span}: none is left to test on. Give an earlier --test-from.")
    if partition.duplicate_count:
        warnings.add("Dropped as duplicates", format_count(partition.duplicate_count, "review"))
    for app in skipped_apps:
        warnings.add("Skipped, with no training reviews to make personas of", app)
    return SplitMetadata(
        method="time" if partition.test_from else "random",
        test_from=partition.test_from,
        first_day=min(days),
        last_day=max(days),
        training_reviews=len(partition.training),
        test_reviews=len(partition.test),
        persona_model=PERSONA_MODEL,
        without_personas=tuple(skipped_apps),
    )


def _select_answerable(
    options: ReviewImportOptions,
    specs: Sequence[QuestionSpec],
    test: ReviewCorpus,
    warnings: ImportWarnings,
) -> list[QuestionSpec]:
    """Select up to `max_questions` of the `specs` that have MIN_TEST_REVIEWS test reviews."""
    shortfall = f"under {MIN_TEST_REVIEWS} test reviews"
    if not specs:
        raise InputError(
            f"These reviews give no question in {', '.join(options.families)}. pairwise needs two "
            "apps, platform_split two platforms, and the others a theme or feature that comes up."
        )
    answerable = [spec for spec in specs if spec.count_respondents(test) >= MIN_TEST_REVIEWS]
    if not answerable:
        raise InputError(f"Every question has {shortfall}. Raise --test-days, or add reviews.")
    if dropped_count := len(specs) - len(answerable):
        warnings.add(f"Dropped, with {shortfall}", format_count(dropped_count, "question"))
    if (excess_count := len(answerable) - options.max_questions) > 0:
        warnings.add("Left out by --max-questions", format_count(excess_count, "question"))
    selected = select_round_robin(answerable, options.max_questions)
    covered_apps = {*spec.apps for spec in selected}
    for app in sorted({*spec.apps for spec in specs} - covered_apps):
        warnings.add("No question about", app)
    return selected


def _build_question(spec: QuestionSpec, test: ReviewCorpus) -> Question:
    return Question(
        key=spec.key,
        text=spec.text,
        options=spec.options,
        universe=f"{AUDIENCE}={spec.audience.name}",
        references={EVERYONE: spec.compute_reference(test)},
        topic=spec.name if isinstance(spec.subject, Topic) else "",
        family=spec.family,
        audience=spec.audience.name,
    )


def _compute_prior(spec: QuestionSpec, training: ReviewCorpus) -> dict[str, float]:
    """Return the share of each option among the training reviews."""
    options = (option.text for option in spec.options)
    return dict(zip(options, spec.compute_reference(training).shares, strict=True))


def _compute_cell_weights(
    cells: Sequence[tuple[QuestionSpec, Cluster]], training: ReviewCorpus
) -> dict[tuple[str, str], int]:
    """Weight each persona by its number of reviews that meet the question's condition."""
    return {
        (spec.key, cluster.key): len(training.filter_rows(cluster.rows, spec.condition))
        for spec, cluster in cells
        if spec.condition
    }
