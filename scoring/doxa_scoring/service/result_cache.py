"""An LRU cache of rendered results, refreshed in a process pool when their version changes."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from time import monotonic
from typing import NamedTuple

from doxa_core.domain.base import compute_hash
from doxa_scoring.presentation.html.rendering import compile_templates
from doxa_scoring.service.render_jobs import RenderedResult, initialize_process, render_with_timing

_MAX_ENTRY_COUNT = 32
_PROCESS_COUNT = 2
_COOLDOWN_FACTOR = 3
"""A stale result is served for this multiple of its render time before it is rendered again."""

log = logging.getLogger(__name__)


class CacheVersion(NamedTuple):
    inputs_hash: str
    """Hash of the bank and panel. It must always match, since they determine what is redacted."""
    samples_hash: str

    @property
    def id(self) -> str:
        return compute_hash(self)


@dataclass
class RenderJob:
    version: CacheVersion
    future: Future[RenderedResult]
    cooldown_end_time: float = 0


@dataclass
class _CacheEntry:
    completed: RenderJob | None = None
    pending: RenderJob | None = None


class ResultCache:
    def __init__(self, observe_seconds: Callable[[float], None]) -> None:
        self._observe_seconds = observe_seconds
        self._entries: OrderedDict[Hashable, _CacheEntry] = OrderedDict()
        self._lock = threading.Lock()
        self._pool = _create_pool()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get_or_submit(
        self,
        key: Hashable,
        version: CacheVersion,
        render: Callable[[], RenderedResult],
        *,
        allow_stale: bool = False,
    ) -> RenderJob:
        """Return the job for `key` at `version`, submitting `render` if there is none.

        With `allow_stale`, a completed job with other samples is returned while the next one runs.
        """

        def filter_usable(job: RenderJob | None) -> RenderJob | None:
            is_usable = job and (
                job.version.inputs_hash == version.inputs_hash
                if allow_stale
                else job.version == version
            )
            return job if is_usable else None

        with self._lock:
            entry = self._get_entry(key)
            completed = filter_usable(entry.completed)
            if completed and (
                completed.version == version or monotonic() < completed.cooldown_end_time
            ):
                return completed
            entry.pending = filter_usable(entry.pending) or self._submit_job(version, render)
            return completed or entry.pending

    def _get_entry(self, key: Hashable) -> _CacheEntry:
        entry = self._entries.setdefault(key, _CacheEntry())
        self._entries.move_to_end(key)
        if len(self._entries) > _MAX_ENTRY_COUNT:
            self._entries.popitem(last=False)
        if entry.pending and entry.pending.future.done():
            entry.completed = None if entry.pending.future.exception() else entry.pending
            entry.pending = None
        return entry

    def _submit_job(self, version: CacheVersion, render: Callable[[], RenderedResult]) -> RenderJob:
        try:
            job = RenderJob(version, self._pool.submit(render_with_timing, render))
        except BrokenExecutor:
            self._pool = _create_pool()
            job = RenderJob(version, self._pool.submit(render_with_timing, render))

        def record_completion(future: Future[RenderedResult]) -> None:
            try:
                seconds = future.result().seconds
            except CancelledError:
                return
            except Exception:
                log.exception("Scoring failed.")
                return
            job.cooldown_end_time = monotonic() + _COOLDOWN_FACTOR * seconds
            self._observe_seconds(seconds)

        job.future.add_done_callback(record_completion)
        return job


def _create_pool() -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(_PROCESS_COUNT, get_context("spawn"), initialize_process)
    # Starts a worker process now, rather than during a request.
    pool.submit(compile_templates)
    return pool
