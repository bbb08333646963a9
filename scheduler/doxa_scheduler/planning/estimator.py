"""Estimates a study's samples, calls and cost without calling the provider."""

from statistics import fmean
from typing import NamedTuple

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.billing.prices import Prices
from doxa_core.domain.design import Design
from doxa_core.domain.manifest import RunSettings
from doxa_core.domain.provider import Provider
from doxa_core.limits import REASONING_OUTPUT_CAP
from doxa_core.prompts.renderer import Message, PromptRenderer, estimate_tokens
from doxa_core.providers.capabilities import will_reason
from doxa_core.storage.database import Transaction
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.schema import Run
from doxa_scheduler.planning.availability import (
    NewSamples,
    explain_new_samples,
    measure_availability,
)
from doxa_scheduler.planning.compiler import CompiledStudy
from doxa_scheduler.planning.cost_model import (
    Range,
    RemainingWork,
    TokenEstimate,
    get_default_token_estimate,
    measure_token_usage,
)
from doxa_scheduler.planning.ground_truth import GroundTruth, list_ground_truths
from doxa_scheduler.planning.missing_samples import count_missing_samples
from doxa_scheduler.planning.overlap import ReuseScope, find_run_and_scope
from doxa_scheduler.planning.run_lookup import find_study_change
from doxa_scheduler.planning.settings_update import merge_study_settings

_MAX_MEASURED_CELLS = 500
_EXAMPLE_PROMPT_COUNT = 2


class ExamplePrompt(ImmutableModel):
    cell: str
    messages: list[dict[str, str]]


class Plan(ImmutableModel):
    name: str
    model: str
    questions: int
    personas: int
    cells: int
    samples_per_cell: int
    samples: int
    stored: int
    """The samples that the study's existing run has."""
    reused: int
    """The further samples that other runs have stored, which cost nothing."""
    reused_from: list[str]
    """The ids of those runs."""
    new: int
    """The samples to request. The estimates cover only these."""
    new_reasons: list[NewSamples]
    """Why they are needed. Empty if no other run has any of the study's prompts."""
    run: str | None
    previous_run: str | None
    """The study's newest run, if an edit makes it start another."""
    changes: list[str]
    """What that edit changed."""
    fewest_calls: int
    most_calls: int
    budget_usd: float | None = None
    """The budget that the run would have."""
    cost_usd: Range | None = None
    """For the study as written."""
    cost_with_n_usd: Range | None = None
    """If the provider returns every choice that a call requests."""
    cost_as_batch_usd: Range | None = None
    cost_at_output_cap_usd: float | None = None
    """If every reply used all its output tokens, as hidden reasoning can."""
    expects_reasoning: bool
    measured_on: int
    """The number of stored samples behind the token estimates. If 0, they are defaults."""
    prices: Prices | None
    prompts: list[ExamplePrompt]
    truths: list[GroundTruth]


class UsageForecast(NamedTuple):
    """The calls and tokens that a run still needs."""

    provider: Provider
    remaining_work: RemainingWork
    token_estimate: TokenEstimate
    reusable_count: int
    source_ids: list[str]
    """The public ids of the runs that have the reusable samples."""
    new_reasons: list[NewSamples]

    def get_choice_range(self, settings: RunSettings) -> tuple[int, int]:
        """Return the maximum and the minimum number of samples that a call may yield."""
        setting, limit = settings.choices_per_request, self.provider.max_choice_count
        return (limit, 1) if setting == "auto" else (min(setting, limit), min(setting, limit))

    def estimate_cost(self, settings: RunSettings) -> Range | None:
        if settings.prices is None:
            return None
        choice_range = self.get_choice_range(settings)
        return self.remaining_work.estimate_cost(
            settings.prices, self.token_estimate, *choice_range, is_batch=settings.batch
        )


def forecast_usage(
    transaction: Transaction,
    run: Run | None,
    scope: ReuseScope,
    design: Design,
    samples_per_cell: int,
) -> UsageForecast:
    """Forecast what `run` still needs to reach `samples_per_cell`. `run` is None if it is new."""
    availability = measure_availability(transaction, run, scope, samples_per_cell)
    missing = count_missing_samples(
        transaction, run, design, samples_per_cell, availability and availability.sample_counts
    )
    renderer = PromptRenderer(design)
    cell_numbers = missing.counts_by_cell.nonzero()[0][:_MAX_MEASURED_CELLS].tolist()
    prompt_tokens = [
        estimate_tokens(renderer.render(cell)) for cell in design.resolve_cells(cell_numbers or [0])
    ]
    token_estimate = run and measure_token_usage(transaction, run, design)
    if not token_estimate and (source := scope.main_source):
        source_design = load_design(transaction, source.id)
        token_estimate = measure_token_usage(transaction, source, source_design)
    return UsageForecast(
        design.manifest.provider,
        RemainingWork(missing.prompt_counts, fmean(prompt_tokens)),
        token_estimate or get_default_token_estimate(design),
        missing.reusable_count,
        availability.source_ids if availability and missing.reusable_count else [],
        explain_new_samples(design, availability, missing.counts_by_cell) if availability else [],
    )


def estimate_plan(transaction: Transaction, study: CompiledStudy) -> Plan:
    design, manifest = study.design, study.design.manifest
    existing_run, scope = find_run_and_scope(transaction, study)
    settings, output_cap = study.settings, manifest.max_output_tokens
    if existing_run:
        settings = merge_study_settings(existing_run.settings, settings)
    if capped_run := existing_run or scope.main_source:
        output_cap = capped_run.token_bounds.output_cap
    if (capped_run or study).can_raise_output_cap:
        output_cap = REASONING_OUTPUT_CAP
    planned_count = design.cell_count * study.samples_per_cell
    forecast = forecast_usage(transaction, existing_run, scope, design, study.samples_per_cell)
    new_count, change = forecast.remaining_work.sample_count, find_study_change(transaction, study)
    min_call_count, max_call_count = map(
        forecast.remaining_work.count_calls, forecast.get_choice_range(settings)
    )
    renderer = PromptRenderer(design)
    plan = Plan(
        name=study.name,
        model=manifest.model,
        questions=len(design.questions),
        personas=len(design.personas),
        cells=design.cell_count,
        samples_per_cell=study.samples_per_cell,
        samples=planned_count,
        stored=planned_count - forecast.reusable_count - new_count,
        reused=forecast.reusable_count,
        reused_from=forecast.source_ids,
        new=new_count,
        new_reasons=forecast.new_reasons,
        run=existing_run.public_id if existing_run else None,
        previous_run=change.previous_run_id if change else None,
        changes=list(change.changed_parts) if change else [],
        fewest_calls=min_call_count,
        most_calls=max_call_count,
        budget_usd=settings.budget_usd,
        expects_reasoning=will_reason(manifest.model, manifest.reasoning_effort),
        measured_on=forecast.token_estimate.measured_sample_count,
        prices=settings.prices,
        truths=list_ground_truths(design),
        prompts=[
            _build_example(design.describe_cell(cell), renderer.render(cell))
            for cell in design.resolve_cells(range(min(design.cell_count, _EXAMPLE_PROMPT_COUNT)))
        ],
    )
    return plan.model_copy(update=_estimate_costs(forecast, settings, output_cap))


def _estimate_costs(
    forecast: UsageForecast, settings: RunSettings, output_cap: int
) -> dict[str, object]:
    def estimate_with(**changes: object) -> Range | None:
        return forecast.estimate_cost(settings.model_copy(update=changes))

    capped_estimate = forecast.token_estimate._replace(
        output_tokens=Range(low=output_cap, high=output_cap)
    )
    capped_cost = forecast._replace(token_estimate=capped_estimate).estimate_cost(settings)
    costs: dict[str, object] = {
        "cost_usd": estimate_with(),
        "cost_at_output_cap_usd": capped_cost and capped_cost.high,
    }
    if (max_choice_count := forecast.provider.max_choice_count) > 1:
        costs["cost_with_n_usd"] = estimate_with(choices_per_request=max_choice_count)
    if forecast.provider.has_batches:
        costs["cost_as_batch_usd"] = estimate_with(batch=True)
    return costs


def _build_example(cell: str, prompt: list[Message]) -> ExamplePrompt:
    return ExamplePrompt(cell=cell, messages=[message._asdict() for message in prompt])
