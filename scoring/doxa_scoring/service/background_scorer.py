"""Scores runs in the background as samples arrive, so that requests seldom wait."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from doxa_core.domain.base import compute_hash
from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DatabaseError
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.designs import read_inputs_hash
from doxa_core.storage.repositories.runs import list_complete_runs, list_runs
from doxa_core.storage.repositories.tallies import compute_tally_checksum
from doxa_core.storage.schema import Run
from doxa_scoring.service.render_jobs import render_leaderboard, render_run
from doxa_scoring.service.result_cache import CacheVersion, RenderJob, ResultCache

_POLL_SECONDS = 1
_MAX_REFRESHED_RUNS = 8
_LEADERBOARD_TTL_SECONDS = 600

log = logging.getLogger(__name__)


class BackgroundScorer:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        disclosure: str,
        observe_seconds: Callable[[float], None],
    ) -> None:
        self._database, self._cache = database, ResultCache(observe_seconds)
        self._render_run = partial(render_run, settings, disclosure)
        self._render_leaderboard = partial(render_leaderboard, settings, disclosure)

    def get_run_job(self, run: Run, is_operator: bool) -> RenderJob:
        """Return the render job of `run`. It is current, except that a running run's may be a few
        seconds stale.
        """
        is_running = run.status == RunStatus.RUNNING
        with self._database.read() as transaction:
            inputs_hash = read_inputs_hash(transaction, run.id)
            tally_checksum = None if is_running else compute_tally_checksum(transaction, run.id)
        # The date is part of the version because cost uses today's prices.
        samples_hash = compute_hash(
            [run.model_dump_json(), tally_checksum, str(datetime.now(UTC).date())]
        )
        render = partial(self._render_run, run.public_id, is_operator)
        key = run.id, is_operator
        return self._cache.get_or_submit(
            key, CacheVersion(inputs_hash, samples_hash), render, allow_stale=is_running
        )

    def get_leaderboard_job(self, is_operator: bool) -> RenderJob:
        with self._database.read() as transaction:
            runs_with_hashes = list_complete_runs(transaction)
        runs = [run for run, _ in runs_with_hashes]
        # A tally checksum for every run would be too slow, so the entry expires instead.
        time_bucket = time.time() // _LEADERBOARD_TTL_SECONDS
        version = CacheVersion(
            compute_hash([inputs_hash for _, inputs_hash in runs_with_hashes]),
            compute_hash([time_bucket, *(run.model_dump_json() for run in runs)]),
        )
        render = partial(self._render_leaderboard, [run.public_id for run in runs], is_operator)
        return self._cache.get_or_submit(("leaderboard", is_operator), version, render)

    @contextmanager
    def refresh_in_background(self, *, for_operator: bool) -> Iterator[None]:
        """Keep running runs scored for one access level, and for the other once it is requested."""
        stop = threading.Event()
        thread = threading.Thread(
            target=self._refresh_running_runs, args=(stop, for_operator), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self._cache.close()

    def _refresh_running_runs(self, stop: threading.Event, for_operator: bool) -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                with self._database.read() as transaction:
                    runs = list_runs(transaction, _MAX_REFRESHED_RUNS, status=RunStatus.RUNNING)
                for run in runs:
                    self.get_run_job(run, for_operator)
                    if (run.id, not for_operator) in self._cache:
                        self.get_run_job(run, not for_operator)
            except DatabaseError as error:
                log.warning("%s", error)
