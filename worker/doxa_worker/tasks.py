"""The worker's Celery task. A message names a run, and the task executes that run's shards."""

import logging

from celery import Celery

from doxa_core.broker import EXECUTE_RUN_TASK
from doxa_core.errors import DatabaseError
from doxa_core.storage.database import Database
from doxa_core.storage.repositories.runs import find_run_id
from doxa_worker.runtime import WorkerRuntime

logger = logging.getLogger(__name__)


def register_tasks(app: Celery, database: Database, runtime: WorkerRuntime) -> None:
    def execute_run(public_id: str) -> None:
        try:
            with database.read() as transaction:
                run_id = find_run_id(transaction, public_id)
            if run_id is not None:
                runtime.execute_run(run_id).result()
        except DatabaseError as error:
            # The scheduler sends another message if the run still needs a worker.
            logger.warning("%s", error, extra={"run": public_id})

    app.task(name=EXECUTE_RUN_TASK)(execute_run)
