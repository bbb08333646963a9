"""Notices of a run's estimated cost and budget, and of other runs that are still spending."""

import logging
from collections.abc import Sequence

from doxa_core.storage.database import Database
from doxa_core.storage.repositories.progress import read_progress
from doxa_core.storage.repositories.runs import list_active_runs_named
from doxa_core.storage.schema import Run
from doxa_core.utils.text import format_count, format_truncated_list, format_usd
lazy from doxa_scheduler.planning.availability import NewSamples
lazy from doxa_scheduler.planning.estimator import UsageForecast

log = logging.getLogger(__name__)


def log_budget_change(run: Run, previous_budget_usd: float | None) -> None:
    if run.settings.budget_usd != previous_budget_usd:
        before, after = map(_format_budget, (previous_budget_usd, run.settings.budget_usd))
        log.warning("The budget of run %s changed from %s to %s.", run.public_id, before, after)


def log_reuse(forecast: UsageForecast) -> None:
    if forecast.reusable_count:
        log.info("Reused: %s.", describe_reused(forecast.reusable_count, forecast.source_ids))
    if forecast.new_reasons:
        log.info("New: %s.", describe_new(forecast.new_reasons))


def describe_reused(sample_count: int, source_ids: Sequence[str]) -> str:
    sources = f"run{'s' * (len(source_ids) > 1)} {format_truncated_list(source_ids, 5)}"
    return f"{format_count(sample_count, 'sample')} from {sources}, at no cost"


def describe_new(reasons: Sequence[NewSamples]) -> str:
    return "; ".join(f"{format_count(new.samples, 'sample')} for {new.reason}" for new in reasons)


def log_cost_and_budget(database: Database, run: Run, forecast: UsageForecast) -> None:
    settings = run.settings
    cost_text = "unknown, since the model has no price"
    if cost := forecast.estimate_cost(settings):
        cost_text = f"{format_usd(cost.low)} to {format_usd(cost.high)}"
        if not forecast.token_estimate.measured_sample_count:
            cost_text += ", plus any hidden reasoning"
    budget_text = _format_budget(settings.budget_usd)
    with database.read() as transaction:
        spend = read_progress(transaction, run).spend
    if settings.budget_usd is not None and spend and spend.upper_bound:
        budget_text += f", of which {format_usd(spend.upper_bound)} is used"
    study_budget_usd = None if settings.study_budget == "none" else settings.study_budget
    if study_budget_usd != settings.budget_usd:
        budget_text += " (not from the study; `doxa resume --budget` changes it)"
    log.info("Estimated cost: %s. Budget: %s.", cost_text, budget_text)


def warn_about_active_runs(database: Database, run: Run) -> None:
    """Warn of other active runs of the same study, such as one from before an edit."""
    with database.read() as transaction:
        others = [
            other
            for other in list_active_runs_named(transaction, run.name)
            if other.id != run.id and not run.is_of_other_study(other)
        ]
        progresses = [read_progress(transaction, other) for other in others]
    for progress in progresses:
        other = progress.run
        log.warning(
            "Run %s (%s, %s) is still active and can keep spending (so far: %s). "
            "`doxa cancel %s` stops it.",
            *(other.public_id, other.name, other.model, progress.spend_text, other.public_id),
        )


def _format_budget(budget_usd: float | None) -> str:
    return "none" if budget_usd is None else format_usd(budget_usd)
