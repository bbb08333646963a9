"""Metrics that are read from the database at each scrape, and therefore survive any restart."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from doxa_core.domain.billing.usage import SENT_CALL_STATUSES, Tokens
from doxa_core.domain.outcome import ProviderFault
from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DatabaseError
from doxa_core.storage.database import Database, Transaction
from doxa_core.storage.repositories.heartbeats import count_live_services
from doxa_core.storage.repositories.leases import count_lost_leases
from doxa_core.storage.repositories.progress import RunProgress, read_progress
from doxa_core.storage.repositories.runs import count_runs_by_status, list_recently_active_runs
from doxa_core.storage.repositories.shards import count_expired_shards, count_shards_by_state
from doxa_core.storage.schema import Run, ShardState

MAX_REPORTED_RUNS = 32
"""The number of runs that have their own series: running ones first, then the most recent."""

log = logging.getLogger(__name__)


class DatabaseCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Metric]:
        try:
            with self._database.read() as transaction:
                runs = list_recently_active_runs(transaction, MAX_REPORTED_RUNS)
                progresses = [read_progress(transaction, run) for run in runs]
                metrics = [
                    *_collect_system_metrics(transaction),
                    *_build_run_metrics(progresses),
                    _build_exclusion_metric(runs),
                    _collect_shard_metric(transaction, runs),
                ]
        except DatabaseError as error:
            log.warning("%s", error)
            metrics = []
        is_up = GaugeMetricFamily("doxa_store_up", "Whether the store is reachable.", bool(metrics))
        return [is_up, *metrics]


def _collect_system_metrics(transaction: Transaction) -> Iterator[Metric]:
    runs = GaugeMetricFamily("doxa_runs", "Runs in the store.", labels=["status"])
    run_counts = count_runs_by_status(transaction)
    for status in RunStatus:
        runs.add_metric([status], run_counts[status])
    services = GaugeMetricFamily("doxa_services", "Services with a heartbeat.", labels=["role"])
    service_counts = count_live_services(transaction)
    for role in ("scheduler", "worker"):
        services.add_metric([role], service_counts[role])
    yield from (runs, services)
    yield CounterMetricFamily(
        "doxa_leases_lost", "Leases whose worker crashed or hung.", count_lost_leases(transaction)
    )


def _build_run_metrics(progresses: Sequence[RunProgress]) -> list[Metric]:
    info = _create_run_gauge("info", "A run's study and model.", "study", "model")
    statuses = _create_run_gauge(
        "status", "1 for the run's status, and 0 for the others.", "status"
    )
    samples = _create_run_counter("samples", "Samples stored.", "outcome")
    calls = _create_run_counter("calls", "Calls made.", "status")
    tokens = _create_run_counter(
        "tokens", "Tokens. Input includes cached, and output includes reasoning.", "kind"
    )
    planned = _create_run_gauge("planned_samples", "Samples in the whole run.")
    reused = _create_run_gauge("reused_samples", "Stored samples that another run requested.")
    ratio = _create_run_gauge("progress_ratio", "Samples stored, divided by samples planned.")
    spend = _create_run_gauge("spend_dollars", "The estimated invoice. Absent if unknown.")
    max_spend = _create_run_gauge(
        "max_spend_dollars", "The invoice's upper bound, which the budget limits."
    )
    budget = _create_run_gauge("budget_dollars", "The budget in US dollars, if there is one.")
    last_sample = _create_run_gauge(
        "last_sample_timestamp_seconds",
        "The time of the last sample, or else of the run's creation.",
    )
    workers = _create_run_gauge("workers", "Processes that are executing the run.")
    for progress in progresses:
        run, public_id = progress.run, progress.run.public_id
        info.add_metric([public_id, run.name, run.model], 1)
        for status in RunStatus:
            statuses.add_metric([public_id, status], run.status == status)
        for outcome, sample_count in run.outcome_counts.items():
            samples.add_metric([public_id, outcome], sample_count)
        for call_status in SENT_CALL_STATUSES:
            calls.add_metric([public_id, call_status], progress.usage.count_calls(call_status))
        for kind, token_count in zip(Tokens._fields, progress.usage.tokens, strict=True):
            tokens.add_metric([public_id, kind], token_count or 0)
        planned.add_metric([public_id], run.planned_sample_count)
        reused.add_metric([public_id], run.reused_sample_count)
        ratio.add_metric([public_id], run.stored_sample_count / run.planned_sample_count)
        if run_spend := progress.spend:
            spend.add_metric([public_id], run_spend.total)
            max_spend.add_metric([public_id], run_spend.upper_bound)
        if run.settings.budget_usd is not None:
            budget.add_metric([public_id], run.settings.budget_usd)
        last_sample.add_metric([public_id], run.last_sample_at or run.created_at)
        workers.add_metric([public_id], progress.active_lease_count)
    costs = (spend, max_spend, budget)
    counts = (samples, reused, calls, tokens, planned, ratio)
    return [info, statuses, *counts, *costs, last_sample, workers]


def _build_exclusion_metric(runs: Sequence[Run]) -> Metric:
    gauge = _create_run_gauge(
        "excluded_samples", "Samples excluded after a provider fault.", "fault"
    )
    for run in runs:
        for fault in ProviderFault:
            gauge.add_metric([run.public_id, fault], run.excluded_counts.get(fault, 0))
    return gauge


def _collect_shard_metric(transaction: Transaction, runs: Sequence[Run]) -> Metric:
    run_ids = [run.id for run in runs]
    shard_counts = Counter(count_shards_by_state(transaction, run_ids))
    expired_counts = count_expired_shards(transaction, run_ids)
    gauge = _create_run_gauge(
        "shards", "Shards by state. An expired one is waiting to be reclaimed.", "state"
    )
    for run in runs:
        shard_counts[run.id, ShardState.LEASED] -= expired_counts[run.id]
        for state in ShardState:
            gauge.add_metric([run.public_id, state], shard_counts[run.id, state])
        gauge.add_metric([run.public_id, "expired"], expired_counts[run.id])
    return gauge


def _create_run_counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"doxa_run_{name}", description, labels=["run", *labels])


def _create_run_gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"doxa_run_{name}", description, labels=["run", *labels])
