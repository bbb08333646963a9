from doxa_worker.flow_control.loss_limit import ChoiceBackoff, LossStreak
from doxa_worker.flow_control.permit import Permit


def build_permit(choice_count=1, started_at=0):
    return Permit(choice_count, prompt_bytes=100, expected_tokens=30, started_at=started_at)


def count_losses(backoff, call_count, is_lost):
    loss_count = 0
    for call_index in range(call_count):
        permit = build_permit(min(128, backoff.next_limit))
        backoff.record_start(permit)
        if is_lost(call_index, permit.choice_count):
            backoff.record_loss(permit)
            loss_count += 1
        else:
            backoff.record_success(permit)
    return loss_count


def test_size_limit_causes_few_losses_in_a_long_run():
    backoff = ChoiceBackoff(in_flight=())
    assert count_losses(backoff, 10_000, lambda _, choice_count: choice_count > 40) <= 8
    assert backoff.limit == 32


def test_the_choice_count_recovers_after_an_isolated_loss():
    backoff = ChoiceBackoff(in_flight=())
    assert count_losses(backoff, 12, lambda call_index, _: call_index == 0) == 1
    assert backoff.limit == 128


def test_no_second_probe_starts_while_a_slow_one_is_in_flight():
    in_flight = set()
    backoff = ChoiceBackoff(in_flight)
    count_losses(backoff, 9, lambda call_index, _: call_index == 0)
    in_flight.add(probe := build_permit(backoff.next_limit))
    backoff.record_start(probe)

    assert probe.choice_count == 128
    assert count_losses(backoff, 20, lambda _, choice_count: choice_count > 64) == 0


def test_calls_that_are_lost_together_count_once():
    streak = LossStreak(in_flight=())
    for _ in range(64):
        streak.record_loss(build_permit(started_at=0), now=1)
    assert (streak.length, streak.is_probing) == (1, True)

    streak.record_loss(build_permit(started_at=2), now=3)
    assert streak.length == 2
    streak.record_success()
    assert (streak.length, streak.is_probing) == (0, False)


def test_successes_on_another_worker_do_not_reset_the_local_streak():
    streak = LossStreak(in_flight=())
    for now in range(10):
        streak.record_loss(build_permit(started_at=now), now=now)
        streak.take_new_losses()
        streak.update_run_count(0)
    assert streak.length == 10
