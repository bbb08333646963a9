"""Seeded interleavings of submit, resize, pilot, pause, resume and kill.

The test steps each worker explicitly, so that a command can fall between any two of its steps.
"""

import random
from collections import Counter
from itertools import count

from sqlalchemy import text

from doxa_core.coordination import sample_reuse
from doxa_core.coordination.checkpoint import commit_checkpoint
from doxa_core.coordination.messages import CheckpointRequest, LeaseOwner
from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_core.formats.study_loader import read_study
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.lease_recovery import reclaim_lost_leases
from doxa_scheduler.runs.lifecycle import pause_run, resume_run
from doxa_scheduler.runs.submission import submit_study
from doxa_worker.execution.work_queue import WorkQueue

SEED_COUNT = 12
STEP_COUNT = 60
LEASE_SECONDS = 3600
_lease_ids = map(str, count())


class SteppedWorker:
    """Follows the checkpoint protocol with a real `WorkQueue`, and counts requests per sample."""

    def __init__(self, database, run_id, design, request_counts):
        self.owner = LeaseOwner(next(_lease_ids), run_id, "account", LEASE_SECONDS)
        self.has_exited = False
        self._database, self._request_counts = database, request_counts
        self._design, self._queue = design, WorkQueue(design)
        self._sequence_numbers = count(1)
        self._in_flight_calls, self._uncommitted_calls = [], []
        self._is_stopping = False

    def start_call(self):
        if not self._is_stopping and (work_item := self._queue.peek_item()):
            indexes = self._queue.take_indexes(work_item, 16)
            self._in_flight_calls.append((work_item, indexes))
            self._request_counts.update(self._identify_samples(work_item.cell.number, indexes))

    def finish_call(self):
        if self._in_flight_calls:
            work_item, indexes = self._in_flight_calls.pop(0)
            samples = [
                SampleRecord(index, b"A", None, False, False, 0, 0, None) for index in indexes
            ]
            self._uncommitted_calls.append(
                CallRecord(
                    work_item.cell.number,
                    CallStatus.OK,
                    "{}",
                    0,
                    tokens=Tokens(9, 1),
                    samples=samples,
                )
            )
            self._queue.finish_call(work_item, [])

    def drain_queue(self):
        while self._in_flight_calls or (self._queue.peek_item() and not self._is_stopping):
            self.start_call()
            self.finish_call()

    def send_checkpoint(self):
        self.has_exited = self._is_stopping and not self._in_flight_calls
        request = CheckpointRequest(
            next(self._sequence_numbers),
            calls=self._uncommitted_calls,
            finished_shards=self._queue.take_finished_shards(),
            held_shard_ids=frozenset(self._queue.held_shard_ids),
            requested_sample_count=0 if self._is_stopping else 64 - self._queue.queued_sample_count,
            is_final=self.has_exited,
        )
        response = commit_checkpoint(self._database, self.owner, request)
        self._uncommitted_calls = []
        for assignment in response.assignments:
            self._queue.add_shard(assignment)
        self._is_stopping |= not response.should_continue

    def kill(self):
        """Simulate a crash. Uncommitted samples may be requested again, so they are uncounted."""
        self.has_exited = True
        while self._in_flight_calls:
            self.finish_call()
        for call in self._uncommitted_calls:
            indexes = [sample.number for sample in call.samples]
            self._request_counts.subtract(self._identify_samples(call.cell, indexes))
        with self._database.write() as transaction:
            statement = text("UPDATE lease SET expires_at = 0 WHERE id = :id")
            transaction.connection().execute(statement, {"id": self.owner.lease_id})

    def _identify_samples(self, cell_number, indexes):
        (cell,) = self._design.resolve_cells([cell_number])
        return [(self._design.questions[cell.question_index].text, index) for index in indexes]


class Scenario:
    def __init__(self, database, study, seed, request_counts, *, fresh):
        self.request_counts = request_counts
        self._database, self._study, self._random = database, study, random.Random(seed)
        self._run = submit_study(database, study, fresh=fresh).run
        self._workers = [self._create_worker(), self._create_worker()]

    def run_random_step(self):
        self._replace_exited_workers()
        worker, database = self._random.choice(self._workers), self._database
        weights_by_step = {
            worker.send_checkpoint: 6,
            worker.start_call: 6,
            worker.finish_call: 3,
            worker.drain_queue: 2,
            worker.kill: 0.5,
            self._resize_run: 3,
            lambda: submit_study(database, self._study): 0.5,
            lambda: submit_study(
                database, self._study, pilot_sample_count=self._random.randint(1, 20)
            ): 0.5,
            lambda: pause_run(database, self._run.public_id): 0.5,
            lambda: resume_run(database, self._run.public_id): 1,
            lambda: reclaim_lost_leases(database, LEASE_SECONDS): 1,
        }
        self._random.choices([*weights_by_step], [*weights_by_step.values()])[0]()

    def run_to_end(self):
        reclaim_lost_leases(self._database, LEASE_SECONDS)
        resume_run(self._database, self._run.public_id)
        for _ in range(12):
            self._replace_exited_workers()
            for worker in self._workers:
                worker.drain_queue()
                worker.send_checkpoint()

    def _resize_run(self):
        sample_count = self._random.choice([3, 10, 20, 40])
        self._study = self._study._replace(
            samples_per_cell=sample_count, samples_in_file=sample_count
        )
        submit_study(self._database, self._study)

    def _create_worker(self):
        return SteppedWorker(self._database, self._run.id, self._study.design, self.request_counts)

    def _replace_exited_workers(self):
        self._workers = [
            self._create_worker() if worker.has_exited else worker for worker in self._workers
        ]


def test_every_planned_sample_is_stored_once_and_requested_once(
    on_both_databases, inspector, study
):
    compiled_study = compile_study(read_study(study(questions=4, samples=20)))
    for seed in range(SEED_COUNT):
        scenario = Scenario(inspector.database, compiled_study, seed, Counter(), fresh=True)
        for _ in range(STEP_COUNT):
            scenario.run_random_step()

        scenario.run_to_end()

        assert (seed, inspector.status, max(scenario.request_counts.values())) == (
            seed,
            "complete",
            1,
        )
    inspector.assert_consistent()


def test_overlapping_studies_request_every_shared_sample_once(
    on_both_databases, inspector, study, monkeypatch
):
    monkeypatch.setattr(sample_reuse, "_LEASE_RETRY_SECONDS", 0)
    for seed in range(SEED_COUNT):
        request_counts, scheduler = Counter(), random.Random(seed)
        paths = (
            study(title=f"{count} questions", questions=count, samples=20, name=f"simulated/{seed}")
            for count in (4, 6)
        )
        scenarios = [
            Scenario(
                inspector.database,
                compile_study(read_study(path)),
                f"{seed} {number}",
                request_counts,
                fresh=False,
            )
            for number, path in enumerate(paths)
        ]
        for _ in range(2 * STEP_COUNT):
            scheduler.choice(scenarios).run_random_step()

        for scenario in scenarios * 2:
            scenario.run_to_end()

        assert (seed, max(request_counts.values())) == (seed, 1)
    assert inspector.fetch_rows("SELECT DISTINCT status FROM run") == [("complete",)]
    inspector.assert_consistent()
