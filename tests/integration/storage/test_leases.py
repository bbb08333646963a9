"""Lease and shard transitions, with the tests sending the workers' checkpoints."""

import threading

import pytest
from sqlalchemy import text

from doxa_core.coordination.batch_lifecycle import BatchSubmission, create_pending_batch
from doxa_core.coordination.checkpoint import commit_checkpoint
from doxa_core.coordination.messages import CheckpointRequest, LeaseOwner
from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_core.errors import DatabaseError
from doxa_core.formats.study_loader import read_study
from doxa_core.storage.repositories.batches import BatchLine
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_core.storage.repositories.progress import read_usage
from doxa_core.storage.repositories.runs import lock_run
from doxa_scheduler.planning.compiler import compile_study
from doxa_scheduler.runs.lease_recovery import reclaim_lost_leases
from doxa_scheduler.runs.lifecycle import resume_run
from doxa_scheduler.runs.submission import submit_study
from testkit.processes import wait_until

EXPIRED_SECONDS, LONG_SECONDS = -1, 3600


@pytest.fixture
def run(on_both_databases, inspector, study):
    """Three shards of one cell each."""
    compiled_study = compile_study(
        read_study(study(questions=3, samples=32, requests_per_minute=600))
    )
    return submit_study(inspector.database, compiled_study).run


@pytest.fixture
def checkpoint(inspector, run):
    def send_checkpoint(lease_id, sequence_number=1, lease_seconds=LONG_SECONDS, **fields):
        owner = LeaseOwner(lease_id, run.id, "account", lease_seconds)
        return commit_checkpoint(
            inspector.database, owner, CheckpointRequest(sequence_number, **fields)
        )

    return send_checkpoint


def create_call(cell, indexes, outcome=0):
    samples = [
        SampleRecord(index, b"A", "stop", False, False, 0, outcome, None) for index in indexes
    ]
    return CallRecord(cell, CallStatus.OK, "{}", 0.1, tokens=Tokens(10, 1), samples=samples)


def get_shard_ids(response):
    return [assignment.shard_id for assignment in response.assignments]


def test_a_repeated_checkpoint_is_idempotent_and_returns_the_same_shards(inspector, checkpoint):
    first, repeated = (
        checkpoint("a", calls=[create_call(0, [0])], requested_sample_count=1) for _ in range(2)
    )
    assert get_shard_ids(first) == get_shard_ids(repeated) == [1]
    assert (inspector.stored_sample_count, inspector.fetch_value("SELECT count(*) FROM call")) == (
        1,
        1,
    )


def test_a_late_writer_is_billed_but_overwrites_nothing_and_closes_no_shard(
    inspector, run, checkpoint
):
    checkpoint(
        "late", lease_seconds=EXPIRED_SECONDS, requested_sample_count=1, in_flight_call_count=3
    )
    reclaim_lost_leases(inspector.database, LONG_SECONDS)
    with inspector.database.read() as transaction:
        assert read_usage(transaction, run).count_calls(CallStatus.UNKNOWN) == 3
    assert get_shard_ids(
        checkpoint("next", calls=[create_call(0, [0], outcome=1)], requested_sample_count=1)
    ) == [1]

    late_response = checkpoint(
        "late", 2, calls=[create_call(0, [0, 1], outcome=2)], finished_shards={1: []}
    )

    assert not late_response.should_continue
    assert inspector.fetch_rows("SELECT number, outcome FROM sample ORDER BY number") == [
        (0, 1),
        (1, 2),
    ]
    assert (
        inspector.fetch_value("SELECT sum(samples) FROM tally")
        == inspector.stored_sample_count
        == 2
    )
    assert inspector.fetch_value("SELECT lease_id FROM shard WHERE id = 1") == "next"
    with inspector.database.read() as transaction:
        usage = read_usage(transaction, run)
    assert (usage.count_calls(), usage.count_calls(CallStatus.UNKNOWN)) == (2, 0)


@pytest.mark.parametrize(
    ("later_checkpoints", "possibly_billed_count"),
    [([], 2), ([{"held_shard_ids": [1]}], 2), ([{"finished_shards": {1: []}}], 0)],
    ids=["between bursts of calls", "stalled afterwards", "no work left"],
)
def test_a_lost_lease_with_shards_is_possibly_billed_even_with_no_call_in_flight(
    inspector, run, checkpoint, later_checkpoints, possibly_billed_count
):
    checkpoint("w", requested_sample_count=1)
    checkpoint(
        "w",
        2,
        EXPIRED_SECONDS,
        calls=[create_call(0, [0]), create_call(0, [1])],
        held_shard_ids=[1],
    )
    for fields in later_checkpoints:
        checkpoint("w", 3, EXPIRED_SECONDS, **fields)

    reclaim_lost_leases(inspector.database, LONG_SECONDS)

    with inspector.database.read() as transaction:
        assert read_usage(transaction, run).count_calls(CallStatus.UNKNOWN) == possibly_billed_count


def test_a_shard_that_keeps_losing_leases_is_isolated_and_then_quarantined(
    inspector, run, checkpoint
):
    claims = []
    for attempt in range(5):
        claims.append(
            get_shard_ids(
                checkpoint(
                    f"w{attempt}", lease_seconds=EXPIRED_SECONDS, requested_sample_count=1000
                )
            )
        )
        reclaim_lost_leases(inspector.database, LONG_SECONDS)

    assert claims == [[1, 2, 3], [1, 2, 3], [1], [1], [1]]
    assert get_shard_ids(checkpoint("survivor", requested_sample_count=1000)) == [2]
    assert get_shard_ids(
        checkpoint("survivor", 2, finished_shards={2: []}, requested_sample_count=1000)
    ) == [3]
    finalized_run = checkpoint("survivor", 3, finished_shards={3: []}).run
    assert finalized_run.reason.startswith("Quarantined: shard 1 (1 cell from question")
    assert finalized_run.reason.endswith("its lease expired 5 times with no progress (limit 5)")

    resume_run(inspector.database, run.public_id)
    assert get_shard_ids(checkpoint("another", requested_sample_count=1000)) == [1]


def test_a_shard_that_gains_samples_between_lease_losses_is_not_quarantined(inspector, checkpoint):
    for attempt in range(8):
        response = checkpoint(
            f"w{attempt}",
            lease_seconds=EXPIRED_SECONDS,
            calls=[create_call(0, [attempt])],
            requested_sample_count=1,
        )
        assert response.assignments[0].shard_id == 1
        reclaim_lost_leases(inspector.database, LONG_SECONDS)


def test_processes_that_hold_shards_on_one_account_share_its_lowest_limit(inspector, checkpoint):
    checkpoint("a", requested_sample_count=1)
    checkpoint("idle")
    with inspector.database.write() as transaction:
        statement = "UPDATE lease SET machine = id, requests_per_minute = 60"
        transaction.connection().execute(text(statement))

    assert checkpoint("b", requested_sample_count=1).rate_limit_share[:2] == (2, 60)


def test_a_worker_that_hangs_in_a_transaction_does_not_block_the_run(
    on_postgresql, inspector, study
):
    run = submit_study(inspector.database, compile_study(read_study(study()))).run
    thread = threading.Thread(
        target=commit_checkpoint,
        args=[
            inspector.database,
            LeaseOwner("other", run.id, "", LONG_SECONDS),
            CheckpointRequest(1),
        ],
    )

    def hang_in_transaction():
        with inspector.database.write() as transaction:
            lock_run(transaction, run.id)
            thread.start()
            wait_until(
                lambda: (
                    reclaim_lost_leases(inspector.database, lease_seconds=1)
                    or not thread.is_alive()
                )
            )

    with pytest.raises(DatabaseError):
        hang_in_transaction()
    assert inspector.fetch_value("SELECT id FROM lease") == "other"


def test_a_new_leader_cannot_create_a_batch_from_a_stale_snapshot(inspector, run, checkpoint):
    def create_batch(lease_id, run_snapshot, shard_id):
        submission = BatchSubmission(lease_id, [BatchLine(shard_id, shard_id - 1, 0, [0])], 1, 0)
        return create_pending_batch(
            inspector.database,
            LeaseOwner(lease_id, run.id, "account", LONG_SECONDS),
            run_snapshot,
            submission,
        )

    checkpoint("old")
    stale_run = checkpoint("new").run
    assert create_batch("old", stale_run, shard_id=1)

    assert not create_batch("new", stale_run, shard_id=2)
    assert create_batch("new", checkpoint("new", 2).run, shard_id=2)
