"""Loads a run's record, and aggregates it into a `ResponseSet`."""

import logging
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from doxa_core.domain.base import compute_hash
from doxa_core.domain.design import Design
from doxa_core.domain.persona import CONTROL
from doxa_core.domain.question import EVERYONE
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.runs import find_run, list_runs_named
from doxa_core.storage.repositories.tallies import RunRecord, read_run_record
from doxa_core.utils.text import normalize_text
from doxa_scoring.aggregation.concept_test import compare_concepts
from doxa_scoring.aggregation.condition_effects import MeasuredEffects, measure_effects
from doxa_scoring.aggregation.distributions import compute_distributions
from doxa_scoring.aggregation.group_masks import build_group_masks
from doxa_scoring.aggregation.methodology import build_methodology
from doxa_scoring.aggregation.response_set import QuestionResponses, ResponseSet
from doxa_scoring.aggregation.review_responses import compute_ungrounded_shares, get_split_flags
from doxa_scoring.aggregation.tally_aggregator import TallyAggregator
from doxa_scoring.aggregation.usage import build_usage_report
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import PanelSummary, RunInfo, SampleCounts, Variant
from doxa_scoring.schemas.scores import convert_nan_to_none
from doxa_scoring.statistics.persona_responses import PersonaMask

MAX_CROSS_TAB_VALUE_COUNT = 12

log = logging.getLogger(__name__)


def aggregate_run(record: RunRecord, *, include_groups: bool = True) -> ResponseSet:
    design, run = record.design, record.progress.run
    aggregator = TallyAggregator(design, record.tallies)
    headline_mask = build_headline_mask(design)
    effects = measure_effects(design, record.tallies, aggregator, headline_mask)
    headline = _compute_headline(record, aggregator, headline_mask, effects)
    group_masks = build_group_masks(_list_groups(design) if include_groups else (), design.personas)
    by_group = {
        group: compute_distributions(aggregator, mask) for group, mask in group_masks.items()
    }
    return ResponseSet(
        run=_build_run_info(record),
        samples=SampleCounts(
            planned=run.planned_sample_count,
            done=run.stored_sample_count,
            answer=run.answer_count,
            refusal=run.refusal_count,
            unparsed=run.unparsed_count,
            truncated=run.truncated_count,
            reused=run.reused_sample_count,
            left_out=sum(record.unaccepted_sample_counts.values()),
            left_out_by_model=record.unaccepted_sample_counts,
            excluded=run.excluded_counts,
        ),
        usage=build_usage_report(
            record.progress.usage.include_reused_calls(),
            run.model,
            run.settings.study_prices,
            run.stored_sample_count,
        ),
        panel=PanelSummary(
            has_control=design.metadata.panel.kind == "groups",
            personas_by_group={group: int(mask.sum()) for group, mask in group_masks.items()},
        ),
        datasets=design.metadata.datasets,
        question_responses=[
            QuestionResponses(
                question,
                headline.get(index) or Distribution(),
                {
                    group: distributions[index]
                    for group, distributions in by_group.items()
                    if index in distributions
                },
            )
            for index, question in enumerate(design.questions)
        ],
        has_trusted_references=True,
        ungrounded_shares=compute_ungrounded_shares(record, headline_mask),
        methodology=build_methodology(design),
        concepts=compare_concepts(design.questions, aggregator, headline_mask, group_masks),
        contrasts=effects.contrasts,
    )


def build_headline_mask(design: Design) -> PersonaMask:
    """Select the control persona if the panel has one, since its groups overlap; else all."""
    has_control = design.metadata.panel.kind == "groups"
    return np.array([not has_control or persona.key == CONTROL.key for persona in design.personas])


def _compute_headline(
    record: RunRecord,
    aggregator: TallyAggregator,
    headline_mask: PersonaMask,
    effects: MeasuredEffects,
) -> dict[int, Distribution]:
    distributions = compute_distributions(aggregator, headline_mask)
    if record.off_option_tallies is not None:
        masses = aggregator.compute_off_option_mass(record.off_option_tallies, headline_mask)
        for index, distribution in distributions.items():
            distributions[index] = distribution.model_copy(
                update={"off_options": convert_nan_to_none(masses[index])}
            )
    if effects.by_question:
        for index, distribution in distributions.items():
            distributions[index] = distribution.model_copy(
                update={"effects": effects.by_question[index]}
            )
    return distributions


def _list_groups(design: Design) -> list[str]:
    """Return the groups that have references, then cross-tabs by other persona attributes."""
    published = [*question.references for question in design.questions]
    values = defaultdict[str, dict[str, str]](dict)
    for persona in design.personas:
        for attribute, value in persona.attributes.items():
            values[attribute].setdefault(normalize_text(value), f"{attribute}={value}")
    known = {normalize_text(group) for group in published}
    cross_tabs = [
        group
        for groups in values.values()
        if 2 <= len(groups) <= MAX_CROSS_TAB_VALUE_COUNT
        for group in sorted(groups.values())
        if normalize_text(group) not in known
    ]
    return [group for group in dict.fromkeys(published + cross_tabs) if group != EVERYONE]


def _build_run_info(record: RunRecord) -> RunInfo:
    run, manifest = record.progress.run, record.design.manifest
    return RunInfo(
        id=run.public_id,
        name=run.name,
        model=run.model,
        status=run.status.value,
        reason=run.reason,
        incomplete=run.stored_sample_count < run.planned_sample_count,
        simulated=run.is_simulated,
        **get_split_flags(record.design.metadata)._asdict(),
        variant=Variant(
            id=manifest.compute_variant_id(run.samples_per_cell),
            temperature=manifest.temperature,
            reasoning_effort=manifest.reasoning_effort,
            max_output_tokens=manifest.max_output_tokens,
            endpoint=manifest.endpoint_digest,
            elicitation=manifest.elicitation,
            option_order=manifest.option_order,
            template=compute_hash(manifest.templates.model_dump())[:12],
            panel=manifest.panel_digest[:12],
            personas=len(record.design.personas),
            samples=run.samples_per_cell,
        ),
        replicate=run.replicate,
        reused_from=tuple(run.reused_from),
        started_at=datetime.fromtimestamp(run.created_at, UTC).isoformat(timespec="seconds"),
        answering_models=record.answering_models,
        are_models_declared_equal=(
            record.are_models_declared_equal and len(record.answering_models) > 1
        ),
        set_aside=tuple(record.quarantine_reasons),
    )


def load_run_record(database: Database, reference: str) -> RunRecord:
    with database.read() as session:
        run = find_run(session, reference)
        if any(map(run.is_of_other_study, list_runs_named(session, reference))):
            log.warning(
                "Several studies are named %r. This is the newest run, %s; a study's file or a "
                "run's id selects another.",
                *(reference, run.public_id),
            )
        return read_run_record(session, run)
