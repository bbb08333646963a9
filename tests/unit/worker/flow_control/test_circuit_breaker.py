from doxa_worker.flow_control.circuit_breaker import CircuitBreaker


def test_open_circuit_probes_less_than_once_per_second_and_closes_on_success():
    breaker, now, probe_times = CircuitBreaker(backoff_seconds=0.25), 0.0, []
    while now < 120:
        breaker.record_start(now)
        breaker.record_failure(now, retry_after_seconds=None)
        probe_times.append(now)
        now = max(now + 0.001, breaker.get_next_allowed_time())
    assert sum(probe_time > 2 for probe_time in probe_times) < 15
    assert breaker.get_outage_seconds(120) == 120

    breaker.record_success()
    assert (breaker.get_next_allowed_time(), breaker.get_outage_seconds(121)) == (0, 0)


def test_retry_after_blocks_the_account_only_after_three_consecutive_failures():
    breaker = CircuitBreaker(backoff_seconds=0.25)
    breaker.record_failure(0, retry_after_seconds=30)
    assert breaker.get_next_allowed_time() == 0
    breaker.record_failure(0, retry_after_seconds=30)
    breaker.record_failure(0, retry_after_seconds=30)
    assert breaker.get_next_allowed_time() == 30
