"""Requests and responses in the shapes that each provider's SDK or documentation gives."""

import json

import pytest

import doxa
from doxa_core.parsing.elicitation import Completion, ResponseParser
from doxa_worker.execution.request_builder import RequestBuilder
from doxa_worker.providers.adapters import gemini, openai
from doxa_worker.providers.errors import ErrorAction, classify_error
from testkit.studies import PRICES, compile_design

LOGPROBS = {"top": {"elicitation": "logprobs"}}


def build_body(path, *, is_repeated=False, choice_count=1):
    design = compile_design(path)
    builder, (cell,) = RequestBuilder(design), design.resolve_cells([0])
    return json.loads(
        builder.encode_body(
            cell, builder.encode_prompt(cell, 0, is_repeated=is_repeated).json, choice_count
        )
    )


@pytest.mark.parametrize(
    ("model", "options", "expected", "absent_field"),
    [
        ("fireworks/a", LOGPROBS, {"logprobs": True, "top_logprobs": 5}, None),
        ("xai/a", LOGPROBS, {"logprobs": True, "top_logprobs": 8}, None),
        ("together/a", LOGPROBS, {"logprobs": 20}, "top_logprobs"),
        ("openai/a", LOGPROBS | {"extra_body": {"top_logprobs": 5}}, {"top_logprobs": 5}, None),
        ("openrouter/a/b", {}, {"provider": {"require_parameters": True}}, None),
        (
            "openrouter/a/b",
            {"extra_body": {"provider": {"quantizations": ["fp8"]}}},
            {"provider": {"require_parameters": True, "quantizations": ["fp8"]}},
            None,
        ),
        (
            "anthropic/a",
            {"reasoning_effort": "none"},
            {"thinking": {"type": "disabled"}},
            "output_config",
        ),
        (
            "anthropic/a",
            {"reasoning_effort": "max"},
            {"output_config": {"effort": "max"}},
            "thinking",
        ),
        (
            "deepseek/a",
            {"reasoning_effort": "none"},
            {"thinking": {"type": "disabled"}},
            "reasoning_effort",
        ),
        (
            "gemini/a",
            {"extra_body": {"generationConfig": {"topK": 5}}},
            {"generationConfig": {"maxOutputTokens": 1024, "topK": 5}},
            None,
        ),
    ],
)
def test_a_request_has_the_provider_specific_fields(study, model, options, expected, absent_field):
    body = build_body(study(name=model, **options))
    assert {key: body[key] for key in expected} == expected
    assert absent_field not in body


@pytest.mark.parametrize(
    ("model", "options", "location"),
    [
        ("anthropic/claude-haiku-4-5", {"temperature": 0.5}, "model.temperature"),
        ("openrouter/anthropic/claude-sonnet-5", {"temperature": 0.5}, "model.temperature"),
        ("gemini/gemini-3.5-flash", {"temperature": 0.5}, "model.temperature"),
        ("deepseek/deepseek-v4-pro", {"temperature": 0.5}, "model.temperature"),
        ("anthropic/claude-sonnet-5", {"reasoning_effort": "minimal"}, "model.reasoning_effort"),
        ("gemini/gemini-3.5-flash", {"reasoning_effort": "none"}, "model.reasoning_effort"),
        ("gemini/gemini-3.5-flash", {"reasoning_effort": "max"}, "model.reasoning_effort"),
        ("openai/gpt-5.4-mini", {"extra_body": {"service_tier": "flex"}}, "model.extra_body"),
        ("openai/a", LOGPROBS | {"extra_body": {"top_logprobs": 3}}, "elicitation"),
        *[
            ("openai/a", {"extra_body": extra_body}, "model.extra_body")
            for extra_body in (
                {"messages": []},
                {"model": "b"},
                {"n": 5},
                {"max_tokens": 5},
                {"seed": 1},
                {"generationConfig": {"candidate_count": 5}},
            )
        ],
    ],
)
@pytest.mark.parametrize("command", ["plan", "run"])
def test_an_ineffective_parameter_is_rejected(
    cli, inspector, study, command, model, options, location
):
    rejected = cli(command, study(name=model, **options))
    assert (rejected.status, location in rejected.err, inspector.status) == (2, True, None)


def test_a_temperature_is_accepted_where_it_takes_effect(study):
    for options in (
        {"name": "deepseek/deepseek-v4-pro", "reasoning_effort": "none"},
        {"name": "gemini/gemini-2.5-flash"},
        {"name": "openrouter/anthropic/claude-haiku-4.5"},
    ):
        assert doxa.plan(study(temperature=0.5, **options)).samples == 40


def test_an_existing_run_keeps_a_parameter_that_a_new_run_may_not_have(
    simulator, study, monkeypatch
):
    path = study(name="simulated/claude-sonnet-5", temperature=0.5)
    with monkeypatch.context() as patch:
        patch.setattr("doxa_scheduler.planning.compiler.find_parameter_error", lambda *_: None)
        doxa.run(path)

    assert doxa.run(path, samples=12).samples.done == simulator.bill.samples == 48
    with pytest.raises(doxa.InputError, match="temperature"):
        doxa.run(path, fresh=True)


def test_settings_that_change_the_replies_make_another_run_and_variant(simulator, study):
    results = [
        doxa.run(study(**options))
        for options in (
            {},
            {"max_output_tokens": 500},
            {"base_url": f"{simulator.url}/other"},
            {"extra_body": {"top_p": 0.5, "top_k": 5}},
            {"extra_body": {"top_k": 5, "top_p": 0.5}},
        )
    ]
    assert len({result.run.id for result in results}) == 4
    assert len({result.run.variant.id for result in results}) == 4


def test_a_model_with_no_system_role_runs_a_panel(simulator, study):
    simulator.configure(rejects_system_role=True)
    assert "system_role = false" in doxa.run(study(personas=2)).run.reason

    path = study(personas=2, system_role=False)

    assert doxa.run(path).run.status == "complete"
    (message,) = build_body(path)["messages"]
    assert message["role"] == "user"
    assert message["content"].index("house number") < message["content"].index("Statement number")


@pytest.mark.parametrize("prices", [{}, {"prices": PRICES}], ids=["unpriced", "priced"])
def test_a_provider_reported_charge_is_the_cost(cli, simulator, study, tmp_path, prices):
    simulator.configure(usd_per_million_tokens=50)

    usage = doxa.run(study(**prices)).usage

    expected_usd = (simulator.bill.input_tokens + simulator.bill.output_tokens) * 50e-6
    assert usage.cost_usd == pytest.approx(expected_usd)
    cli("export", "pilot", "--format", "json", "-o", tmp_path / "result.json")
    assert doxa.score(tmp_path / "result.json").usage.cost_usd == pytest.approx(expected_usd)


def test_the_budget_holds_where_the_provider_charges_more_than_the_prices(simulator, study):
    simulator.configure(usd_per_million_tokens=400, reasoning_tokens=20)
    options = {"prices": PRICES, "max_output_tokens": 30}

    result = doxa.run(study(questions=50, samples=100, budget_usd=30, **options))

    assert "budget" in result.run.reason
    assert (simulator.bill.input_tokens + simulator.bill.output_tokens) * 400e-6 <= 30


def test_a_charge_with_the_users_own_upstream_key_adds_the_upstream_cost():
    usage = {"cost": 0.1, "cost_details": {"upstream_inference_cost": 2}}
    for is_byok, expected_usd in ((True, 2.1), (False, 0.1)):
        body = {"choices": [], "usage": usage | {"is_byok": is_byok}}
        assert openai.parse_response(body, 1).charged_usd == expected_usd


@pytest.mark.parametrize(
    "fields",
    [
        {"logprobs": {"tokens": ["B"], "top_logprobs": [{"B": -0.1, "A": -3}]}},
        {"logprobs": {"tokens": ["B"], "top_logprobs": {"B": -0.1, "A": -3}}},
        {"logprobs": {"tokens": ["B"]}, "top_logprobs": {"B": -0.1, "A": -3}},
    ],
)
def test_together_logprobs_are_parsed(fields):
    (choice,) = openai.parse_response(
        {"choices": [{"message": {"content": "B"}} | fields]}, 1
    ).choices
    assert choice.first_token == [("B", -0.1), ("A", -3)]


def test_a_gemini_alias_uses_the_beta_api(study):
    manifest = compile_design(study(name="gemini/gemini-flash-latest")).manifest
    assert gemini.build_path(manifest) == "/v1beta/models/gemini-flash-latest:generateContent"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, {"code": "Exhausted", "error": "Your team has used all available credits."}),
        (403, {"code": "permission-denied", "error": "Your team has used all available credits."}),
        (429, {"error": {"message": "Your prepayment credits are depleted."}}),
        (429, {"error": {"code": "organization_usage_limit_exceeded"}}),
    ],
)
def test_exhausted_credit_pauses_the_run(status, body):
    assert classify_error(status, {}, body).action is ErrorAction.PAUSE


@pytest.mark.parametrize("is_repeated", [True, False])
def test_a_long_persona_gets_a_cache_breakpoint_where_writes_cost_extra(study, is_repeated):
    bodies = {}
    for model in ("gpt-5.4", "gpt-5.6"):
        path = study(name=f"openai/{model}", personas=1)
        path.with_name("personas.csv").write_text(
            f"persona,description\na,{'You like tea. ' * 400}"
        )
        bodies[model] = build_body(path, is_repeated=is_repeated)

    assert "prompt_cache" not in json.dumps(bodies["gpt-5.4"])
    (block,) = bodies["gpt-5.6"]["messages"][0]["content"]
    assert block["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert bodies["gpt-5.6"].get("prompt_cache_options") == (
        None if is_repeated else {"mode": "explicit"}
    )


@pytest.mark.parametrize(
    "thinking",
    [
        "<think>A?</think>",
        "[THINK]A?[/THINK]",
        "◁think▷A?◁/think▷",
        "<seed:think>A?</seed:think>",
        "<|channel|>analysis<|message|>A?<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
@pytest.mark.parametrize(
    ("elicitation", "answer"),
    [("text", "B"), ("structured", '{"answer": "B"}'), ("verbalized", '{"B": 90, "C": 10}')],
)
def test_reasoning_in_the_models_own_markers_is_not_the_answer(
    study, thinking, elicitation, answer
):
    parser = ResponseParser(compile_design(study(top={"elicitation": elicitation})), 0, 0)
    assert parser.parse(Completion(thinking + answer)).outcome == 1


def test_n_is_dropped_after_one_batch_that_reports_it_unsupported(inspector, simulator, study):
    simulator.configure(max_choices=1)
    doxa.run(study(questions=6, samples=20, batch=True))
    assert inspector.fetch_value("SELECT count(*) FROM call WHERE status = 'rejected'") == 1


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_live_calls_and_batch_lines_have_the_same_body(study, provider):
    design = compile_design(study(name=f"{provider}/a", personas=1))
    builder, (cell,) = RequestBuilder(design), design.resolve_cells([0])
    prompt = builder.encode_prompt(cell, 0, is_repeated=False)

    batch_body = json.dumps(builder.build_body(cell, prompt, 3)).encode()

    assert builder.encode_body(cell, prompt.json, 3) == batch_body
