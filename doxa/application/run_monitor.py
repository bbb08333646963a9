"""Supervision of a run until it stops, whether this process or the workers execute it."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Protocol

from doxa_core.domain.run_state import RunStatus
from doxa_core.errors import DatabaseUnavailableError
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.heartbeats import count_live_services
from doxa_core.storage.repositories.progress import RunProgress, read_progress
from doxa_core.storage.repositories.runs import get_run
from doxa_core.storage.schema import Run
from doxa_scheduler.runs.lease_recovery import reclaim_lost_leases
from doxa_scheduler.runs.lifecycle import pause_run
lazy from doxa.simulator.server import get_built_in_url
lazy from doxa_worker.runtime import WorkerRuntime

type ProgressCallback = Callable[[RunProgress], None]

_REMOTE_POLL_SECONDS = 0.1
# A local execution signals its own completion, and each poll takes CPU time from its requests.
_LOCAL_POLL_SECONDS = 0.4
_NO_LEASE_WARNING_SECONDS = 3
_INTERRUPTED_REASON = "Interrupted."

log = logging.getLogger(__name__)


class GracefulInterrupt(KeyboardInterrupt):
    """A signal stopped the run, and the reply to every request has been stored."""


class _ExecutionBackend(Protocol):
    @property
    def is_busy(self) -> bool:
        """Whether this process has requests in flight or replies to store."""

    def poll(self, progress: RunProgress) -> bool:
        """Advance the run for up to one poll interval. Return whether to poll again."""

    def interrupt(self) -> None:
        """Stop sending requests, and let those in flight finish."""


def supervise_run(
    database: Database, settings: Settings, run: Run, on_progress: ProgressCallback
) -> None:
    """Block until `run` is no longer active, calling `on_progress` at each poll.

    The first Ctrl-C or SIGTERM raises GracefulInterrupt once the requests in flight are stored. A
    second Ctrl-C raises KeyboardInterrupt immediately.
    """
    if not run.is_active:
        return
    with _open_backend(database, settings, run) as backend, _trap_signals() as signal_received:
        is_interrupted, last_error_text = False, None
        while True:
            try:
                if signal_received.is_set() and not is_interrupted:
                    log.warning(
                        "Finishing the calls in flight. Press Ctrl-C again to stop immediately."
                    )
                    backend.interrupt()
                    is_interrupted = True
                with database.read() as transaction:
                    progress = read_progress(transaction, get_run(transaction, run.id))
                with suppress(OSError):
                    on_progress(progress)
                if not backend.poll(progress):
                    break
            except DatabaseUnavailableError as error:
                if is_interrupted and not backend.is_busy:
                    raise
                if str(error) != last_error_text:
                    log.warning("%s", last_error_text := str(error))
                time.sleep(settings.backoff_seconds)
    if is_interrupted:
        raise GracefulInterrupt
    if (samples_per_cell := progress.run.samples_per_cell) < run.samples_per_cell:
        log.warning(
            "An edit of the study lowered run %s from %d to %d samples per cell.",
            *(run.public_id, run.samples_per_cell, samples_per_cell),
        )


def describe_missing_services(database: Database) -> str | None:
    """Return advice if the scheduler or the workers have no recent heartbeat."""
    with database.read() as transaction:
        live_counts = count_live_services(transaction)
    if not (missing_roles := [role for role in ("scheduler", "worker") if not live_counts[role]]):
        return None
    commands = " and ".join(f"`doxa {role}`" for role in missing_roles)
    return (
        f"No {' and no '.join(missing_roles)} is running, so the run is waiting. "
        f"Start {commands}, or unset DOXA_BROKER_URL to run in this process."
    )


def get_simulator_url() -> str:
    """Wrap `get_built_in_url`, so that passing it as a callback does not import the simulator."""
    return get_built_in_url()


@contextmanager
def _open_backend(database: Database, settings: Settings, run: Run) -> Iterator[_ExecutionBackend]:
    if settings.broker_url:
        yield _RemoteBackend(database, run)
        return

    with WorkerRuntime(database, settings, get_simulator_url) as runtime:
        yield _LocalBackend(database, settings, run, runtime)


class _LocalBackend:
    """Executes the run in this process, which also reclaims lost leases as the scheduler would."""

    def __init__(
        self, database: Database, settings: Settings, run: Run, runtime: WorkerRuntime
    ) -> None:
        self._database, self._settings, self._run, self._runtime = database, settings, run, runtime
        self._execution: Future[None] | None = None
        self._is_interrupted = False

    @property
    def is_busy(self) -> bool:
        return self._execution is not None and not self._execution.done()

    def interrupt(self) -> None:
        self._is_interrupted = True
        self._runtime.stop()

    def poll(self, progress: RunProgress) -> bool:
        reclaim_lost_leases(self._database, self._settings.lease_seconds)
        if self._execution:
            if wait([self._execution], _LOCAL_POLL_SECONDS).done:
                finished, self._execution = self._execution, None
                finished.result()
            return True
        if not progress.run.is_active:
            return False
        if not self._is_interrupted:
            self._execution = self._runtime.execute_run(self._run.id)
            return True
        # A remaining lease belongs to another process, which has not been interrupted.
        if not progress.active_lease_count:
            pause_run(self._database, self._run.public_id, _INTERRUPTED_REASON)
        return False


class _RemoteBackend:
    """Waits for the workers, and warns if none of them leases the run."""

    is_busy = False

    def __init__(self, database: Database, run: Run) -> None:
        self._database, self._run = database, run
        self._last_lease_time = time.monotonic()
        self._last_warning: str | None = None

    def interrupt(self) -> None:
        pause_run(self._database, self._run.public_id, _INTERRUPTED_REASON)

    def poll(self, progress: RunProgress) -> bool:
        run = progress.run
        if run.status == RunStatus.COMPLETE or not (run.is_active or progress.active_lease_count):
            return False
        if progress.active_lease_count:
            self._last_lease_time, self._last_warning = time.monotonic(), None
        elif time.monotonic() - self._last_lease_time > _NO_LEASE_WARNING_SECONDS:
            warning = (
                describe_missing_services(self._database)
                or "No worker has leased the run. Is Redis up?"
            )
            if warning != self._last_warning:
                log.warning("%s", warning)
                self._last_warning = warning
        time.sleep(_REMOTE_POLL_SECONDS)
        return True


@contextmanager
def _trap_signals() -> Iterator[threading.Event]:
    """Yield an event that a termination signal sets. A later SIGINT raises KeyboardInterrupt."""
    signal_received = threading.Event()

    def handle_signal(signum: int, _frame: object) -> None:
        if signal_received.is_set() and signum == signal.SIGINT:
            raise KeyboardInterrupt
        signal_received.set()

    is_main_thread = threading.current_thread() is threading.main_thread()
    signums = [signal.SIGINT, signal.SIGTERM] if is_main_thread else []
    # nohup ignores SIGHUP, and it must stay ignored.
    if signums and sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signums.append(signal.SIGHUP)
    previous_handlers = {signum: signal.signal(signum, handle_signal) for signum in signums}
    try:
        yield signal_received
    finally:
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)
