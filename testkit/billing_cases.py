"""Provider configurations that bill more than their responses report, each with a budget."""

from typing import NamedTuple

from testkit.studies import PRICES, write_study


class BillingCase(NamedTuple):
    simulator_config: dict
    budget_usd: float
    study_options: dict | None = None
    pilot_sample_count: int = 0
    """Requested from a healthy provider first."""


def _configure_lost_responses(**faults):
    return {"faults": faults, "lost_responses_fill_cap": True}


_UNCAPPED = {"reasoning_ignores_cap": True}

BILLING_CASES = {
    "one call in five times out": BillingCase(
        _configure_lost_responses(hang=0.2), 2, {"timeout": 0.3}
    ),
    "one call in five gets a 504": BillingCase(_configure_lost_responses(gateway_timeout=0.2), 0.5),
    "every body is an event stream": BillingCase(_configure_lost_responses(event_stream=1), 1),
    "every body passes 16 MB at 128 choices": BillingCase(
        {"padding_bytes": 125_100, "reasoning_tokens": 1000}, 5
    ),
    "a pilot lowers the mean first": BillingCase(
        _configure_lost_responses(gateway_timeout=0.5), 0.1, pilot_sample_count=50
    ),
    "reasoning ignores the cap": BillingCase(_UNCAPPED | {"reasoning_tokens": 137_500}, 5),
    "reasoning ignores the cap, with a heavy tail": BillingCase(
        _UNCAPPED | {"reasoning_tokens": 500, "reasoning_sigma": 1.2}, 5
    ),
    "reasoning ignores the cap on one question in ten": BillingCase(
        _UNCAPPED | {"reasoning_tokens": 20, "reasoning_tokens_by_text": {"7 describes": 137_500}},
        5,
        {"samples": 24},
    ),
    "reasoning ignores the cap after a pilot": BillingCase(
        _UNCAPPED | {"reasoning_tokens": 137_500}, 5, pilot_sample_count=50
    ),
}


def run_billing_case(case, simulator, directory, run_command):
    """Run the study of `case` until it stops. `run_command` takes the arguments of `doxa`."""
    options = {"questions": 100, "samples": 128, "prices": PRICES, "budget_usd": case.budget_usd}
    path = write_study(directory, **options | (case.study_options or {}))
    if case.pilot_sample_count:
        simulator.configure()
        run_command("plan", path, "--pilot", case.pilot_sample_count)
    simulator.configure(**case.simulator_config)
    return run_command("run", path, "--json")
