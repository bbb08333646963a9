"""The event loop, on a thread of its own, that executes every run in this process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, aclosing
from functools import partial
from time import monotonic
from typing import Self
from uuid import uuid4
from weakref import WeakValueDictionary

from uvloop import new_event_loop

from doxa_core.coordination.checkpoint import commit_checkpoint
from doxa_core.coordination.messages import CheckpointRequest, CheckpointResponse, LeaseOwner
from doxa_core.domain.design import Design
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.run_state import RunStatus
from doxa_core.domain.stop_request import StopRequest
from doxa_core.errors import DatabaseError, DatabaseUnavailableError, InputError
from doxa_core.observability.logging import current_run
from doxa_core.providers.credentials import Credentials, find_credentials
from doxa_core.providers.registry import BUILT_IN_SIMULATOR
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.calls import read_response_hashes
from doxa_core.storage.repositories.designs import load_design
from doxa_core.storage.repositories.runs import fail_run, get_run
from doxa_core.storage.schema import Run
from doxa_core.utils.interpreter_tuning import shorten_switch_interval
from doxa_worker.batch.executor import BatchExecutor
from doxa_worker.execution.run_executor import RunExecutor
from doxa_worker.fault_detection.inspector import ResponseInspector
from doxa_worker.flow_control.account_limiter import AccountLimiter
from doxa_worker.observability.events import CheckpointEvent
from doxa_worker.observability.observers import start_observers
from doxa_worker.providers.client import ProviderClient

_MAX_WRITER_COUNT = 8
_MAX_SEQUENCE_NUMBER = 2**31 - 1


class WorkerRuntime:
    """Its methods may be called from any thread, even one that runs its own event loop."""

    def __init__(
        self, database: Database, settings: Settings, start_simulator: Callable[[], str]
    ) -> None:
        """`start_simulator` starts the built-in simulator if needed, and returns its base URL."""
        self._database, self._settings, self._start_simulator = database, settings, start_simulator
        self._loop = new_event_loop()
        self._writer_pool = ThreadPoolExecutor(
            _MAX_WRITER_COUNT if database.supports_concurrent_writes else 1, "doxa-db"
        )
        # An account's learned limits are kept only while a run uses the account.
        self._accounts: WeakValueDictionary[str, AccountLimiter] = WeakValueDictionary()
        self._limiter_id = uuid4().hex
        # By run id. None while the run is loading.
        self._executors: dict[int, RunExecutor | BatchExecutor | None] = {}
        self._is_stopping = False
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        stack = self._exit_stack
        self._observers = stack.enter_context(start_observers(self._database, self._settings))
        stack.enter_context(shorten_switch_interval())
        thread = threading.Thread(target=self._loop.run_forever, name="doxa-runtime", daemon=True)
        thread.start()
        stack.callback(self._loop.close)
        stack.callback(thread.join)
        stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        stack.callback(self._writer_pool.shutdown, wait=False)
        return self

    def __exit__(self, *exc_info: object) -> None:
        asyncio.run_coroutine_threadsafe(_cancel_other_tasks(), self._loop).result()
        self._exit_stack.close()

    def execute_run(self, run_id: int) -> Future[None]:
        """Execute a run while it is active. Do nothing if this runtime is already executing it."""
        return asyncio.run_coroutine_threadsafe(self._execute_exclusively(run_id), self._loop)

    def stop(self) -> None:
        """Make each executor finish and store its calls in flight, and release its shards."""

        def stop_executors() -> None:
            for executor in filter(None, self._executors.values()):
                executor.stop()

        self._is_stopping = True
        self._loop.call_soon_threadsafe(stop_executors)

    async def _execute_exclusively(self, run_id: int) -> None:
        if run_id in self._executors:
            return
        self._executors[run_id] = None
        try:
            if loaded := await asyncio.to_thread(self._load_active_run, run_id):
                await self._execute_loaded_run(*loaded)
        finally:
            del self._executors[run_id]

    def _load_active_run(self, run_id: int) -> tuple[Run, Design, ResponseInspector] | None:
        with self._database.read() as transaction:
            if not (run := get_run(transaction, run_id)).is_active:
                return None
            design = load_design(transaction, run_id)
            digests = read_response_hashes(transaction, run)
            return run, design, ResponseInspector(run, design.manifest, digests)

    async def _execute_loaded_run(
        self, run: Run, design: Design, inspector: ResponseInspector
    ) -> None:
        current_run.set(run.public_id)
        manifest = design.manifest
        owner = LeaseOwner(
            uuid4().hex, run.id, manifest.base_url, self._settings.lease_seconds, self._limiter_id
        )
        try:
            async with aclosing(await asyncio.to_thread(self._create_client, manifest)) as client:
                if not self._is_stopping:
                    executor = self._create_executor(run, design, client, inspector, owner)
                    self._executors[run.id] = executor
                    await executor.run()
        except InputError as error:
            await self._fail_run(owner, f"A worker cannot call the provider: {error}")
        except DatabaseUnavailableError:
            raise
        except DatabaseError as error:
            await self._fail_run(owner, str(error), has_crashed=True)
            raise
        except Exception:
            # Another execution would crash in the same way, after more billed calls.
            cause = "A worker crashed. Its log has the traceback."
            await self._fail_run(owner, cause, has_crashed=True)
            raise

    async def _fail_run(self, owner: LeaseOwner, cause: str, *, has_crashed: bool = False) -> None:
        request = CheckpointRequest(
            _MAX_SEQUENCE_NUMBER,
            stop_request=StopRequest(RunStatus.FAILED, cause),
            is_final=True,
            has_crashed=has_crashed,
        )
        try:
            await self._commit_checkpoint(owner, request)
        except DatabaseError:
            # The lease itself may cause the error, and the scheduler would retry an active run.
            await asyncio.to_thread(fail_run, self._database, owner.run_id, cause)

    def _create_executor(
        self,
        run: Run,
        design: Design,
        client: ProviderClient,
        inspector: ResponseInspector,
        owner: LeaseOwner,
    ) -> RunExecutor | BatchExecutor:
        settings, commit = self._settings, partial(self._commit_checkpoint, owner)
        if run.is_batched:
            return BatchExecutor(
                run, design, client, inspector, self._database, owner, commit, settings
            )
        account = self._accounts.setdefault(owner.account, AccountLimiter(settings.backoff_seconds))
        return RunExecutor(run, design, client, account, inspector, commit, settings)

    def _create_client(self, manifest: Manifest) -> ProviderClient:
        if manifest.base_url == BUILT_IN_SIMULATOR:
            return ProviderClient(manifest, Credentials(self._start_simulator()))
        return ProviderClient(manifest, find_credentials(manifest))

    async def _commit_checkpoint(
        self, owner: LeaseOwner, request: CheckpointRequest
    ) -> CheckpointResponse:
        sent_at = monotonic()
        response = await self._loop.run_in_executor(
            self._writer_pool, commit_checkpoint, self._database, owner, request
        )
        account = self._accounts.get(owner.account)
        wait_seconds = account.take_wait_seconds() if account else 0
        event = CheckpointEvent(request, response, monotonic() - sent_at, wait_seconds)
        for observe in self._observers:
            observe(event)
        return response


async def _cancel_other_tasks() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
