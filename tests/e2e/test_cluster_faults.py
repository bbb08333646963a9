from testkit.faults import FaultSuite


def test_every_planned_sample_is_stored_once_after_each_kind_of_fault(postgresql, redis, tmp_path):
    with FaultSuite(tmp_path, samples=10_000, seed=1) as suite:
        suite.run_with_faults(fault_count=len(suite.injectors))

        assert suite.read_statuses() == {"complete"}
        suite.inspector.assert_consistent()
        # The runs have 16,000 samples. A call that outlives its lease may be made by both.
        assert 10_000 <= suite.requested_sample_count < 10_300
        assert suite.simulator.billed_usd <= suite.read_spend().upper_bound
