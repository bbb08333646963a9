from types import SimpleNamespace

import pytest

from doxa_core.domain import stop_remedy
from doxa_core.domain.run_state import RunEvent, RunStatus, apply_event


def pause_run(remedy):
    run = SimpleNamespace(public_id="abc", status=RunStatus.RUNNING)
    apply_event(run, RunEvent.PAUSE, "Cause.", remedy)
    return run


@pytest.mark.parametrize(
    ("remedy", "command"),
    [
        (stop_remedy.Resume(), "doxa resume abc"),
        (stop_remedy.EditStudyOrResume(), "doxa run"),
        (stop_remedy.RaiseBudget(), "doxa resume abc --budget USD"),
        (stop_remedy.AllowUnreadable(), "doxa resume abc --allow-unreadable"),
        (stop_remedy.AbandonBatches(), "doxa resume abc --give-up-batches"),
        (stop_remedy.ChooseModelIds("a", "b c"), "doxa resume abc --use-model a --use-model 'b c'"),
    ],
)
def test_reason_is_the_cause_followed_by_the_command_of_the_remedy(remedy, command):
    run = pause_run(remedy)
    reason = run.reason
    assert run.has_remedy
    assert reason.startswith("Cause. ")
    assert f"`{command}`" in reason


def test_reason_without_a_remedy_is_the_cause():
    run = pause_run(None)
    assert (run.reason, run.has_remedy) == ("Cause.", False)
