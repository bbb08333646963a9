"""Rate limiting on a simulated clock."""

import heapq
import random

import pytest

from doxa_worker.flow_control.rate_limiter import AdaptiveRateController, RateLimiter
from doxa_worker.providers.rate_limit_headers import Quota

MAX_CLIENT_RATE = 2000


def create_token_bucket(rate, size):
    level, filled_at = size, 0

    def try_acquire(now):
        nonlocal level, filled_at
        level, filled_at = min(size, level + (now - filled_at) * rate), now
        is_allowed = level >= 1
        level -= is_allowed
        return is_allowed

    return try_acquire


def create_fixed_window(rate):
    counts = {}

    def try_acquire(now):
        counts[int(now)] = counts.get(int(now), 0) + 1
        return counts[int(now)] <= rate

    return try_acquire


def simulate_client(try_acquire, seconds):
    """Return the success and throttle counts of a client that is limited only by its controller."""
    controller, now, outcomes = AdaptiveRateController(), 0.0, [0, 0]
    while now < seconds:
        if is_allowed := try_acquire(now):
            controller.record_success(now)
        else:
            controller.record_throttle(now, now)
        outcomes[not is_allowed] += 1
        now += 1 / min(controller.rate, MAX_CLIENT_RATE)
    return outcomes


@pytest.mark.parametrize(
    ("create_limit", "rate", "seconds"),
    [
        (lambda: create_token_bucket(100, 100), 100, 30),
        (lambda: create_token_bucket(100, 10), 100, 30),
        (lambda: create_token_bucket(100, 6000), 100, 120),
        (lambda: create_fixed_window(100), 100, 30),
        (lambda: create_token_bucket(0.5, 30), 0.5, 1800),
    ],
    ids=["a second's burst", "a small burst", "a minute's burst", "fixed window", "slow"],
)
def test_adaptive_rate_converges_on_an_unconfigured_limit(create_limit, rate, seconds):
    success_count, throttled_count = simulate_client(create_limit(), seconds)
    assert success_count >= 0.9 * rate * seconds
    assert throttled_count < 0.1 * (success_count + throttled_count)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_rate_independent_throttling_does_not_collapse_the_rate(share):
    rng = random.Random(1)
    success_count, _ = simulate_client(lambda now: rng.random() > share, seconds=60)
    assert success_count > MAX_CLIENT_RATE * (1 - share) * 60 / 3


def test_limit_is_divided_evenly_and_idle_time_allows_no_burst():
    limiter = RateLimiter()
    limiter.set_rate(100)
    for _ in range(50):
        limiter.reserve_capacity(1, now=600, limiter_count=2)
    assert limiter.next_allowed_time == pytest.approx(601, abs=0.05)


def test_low_quota_sets_the_rate_until_it_recovers():
    limiter = RateLimiter()
    limiter.update_quota(Quota(limit=600, remaining=10, reset_seconds=59))
    assert limiter.quota_rate == 10
    limiter.update_quota(Quota(limit=600, remaining=200, reset_seconds=40))
    assert limiter.quota_rate == 10
    limiter.update_quota(Quota(limit=600, remaining=500, reset_seconds=10))
    assert limiter.quota_rate == float("inf")


@pytest.mark.parametrize("process_count", [2, 4])
@pytest.mark.parametrize("seed", range(10))
def test_independent_controllers_share_one_limit_with_little_throttling(process_count, seed):
    rng, try_acquire, outcomes = random.Random(seed), create_token_bucket(100, 100), [0, 0]
    controllers = [AdaptiveRateController() for _ in range(process_count)]
    schedule = [(rng.uniform(0, 0.3), index) for index in range(process_count)]
    heapq.heapify(schedule)
    while schedule[0][0] < 30:
        now, index = schedule[0]
        controller = controllers[index]
        if is_allowed := try_acquire(now):
            controller.record_success(now)
        else:
            controller.record_throttle(now, now)
        outcomes[not is_allowed] += 1
        delay = rng.uniform(0.5, 1.5) / min(controller.rate, 300)
        heapq.heapreplace(schedule, (now + delay, index))

    success_count, throttled_count = outcomes
    assert success_count >= 0.95 * 100 * 30
    assert throttled_count < 0.08 * (success_count + throttled_count)
