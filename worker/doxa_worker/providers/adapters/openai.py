"""OpenAI's Chat Completions API, which most other providers also implement."""

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.manifest import Manifest
from doxa_core.parsing.elicitation import Completion, get_elicitation
from doxa_worker.providers.adapters.base import (
    Json,
    Prompt,
    ProviderAdapter,
    ProviderResponse,
    build_answer_schema,
    extract_text,
    parse_label,
    parse_token_count,
)

_MAX_CHARGE_USD = 1e6


def build_parameters(manifest: Manifest, choice_count: int, option_count: int) -> Json:
    request: Json = {
        "model": manifest.model_id,
        manifest.provider.output_cap_parameter: manifest.max_output_tokens,
    }
    if manifest.temperature is not None:
        request["temperature"] = manifest.temperature
    provider = manifest.provider
    if provider.is_router:
        request["provider"] = {"require_parameters": True}
    if provider.has_thinking_switch and manifest.reasoning_effort == "none":
        request["thinking"] = {"type": "disabled"}
    elif manifest.reasoning_effort:
        request["reasoning_effort"] = manifest.reasoning_effort
    elicitation = get_elicitation(manifest.elicitation)
    if elicitation.uses_json_schema:
        schema = {
            "name": "survey_answer",
            "strict": True,
            "schema": build_answer_schema(option_count),
        }
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    if elicitation.uses_logprobs:
        logprob_count = manifest.top_logprobs
        request |= (
            {"logprobs": logprob_count}
            if provider.takes_logprob_count
            else {"logprobs": True, "top_logprobs": logprob_count}
        )
    # Some models reject any `n`, even 1.
    if choice_count > 1:
        request["n"] = choice_count
    return request


def build_prompt_fields(prompt: Prompt) -> Json:
    """Add cache fields only where needed: most hosts cache a long prompt for free."""
    messages: list[Json] = [{"role": role, "content": content} for role, content in prompt.messages]
    if not prompt.needs_cache_breakpoints:
        return {"messages": messages}
    if prompt.should_cache_persona and messages[0]["role"] == "system":
        block = {"type": "text", "text": messages[0]["content"]}
        messages[0]["content"] = [block | {"prompt_cache_breakpoint": {"mode": "explicit"}}]
    # The implicit breakpoint pays to cache the whole prompt, even if no other request has it.
    cache_options = (
        {} if prompt.should_cache_prompt else {"prompt_cache_options": {"mode": "explicit"}}
    )
    return {"messages": messages} | cache_options


def parse_response(body: Json, choice_count: int) -> ProviderResponse:
    usage = body.get("usage") or {}
    input_details = usage.get("prompt_tokens_details") or {}
    output_details = usage.get("completion_tokens_details") or {}
    input_count, output_count, total_count = (
        parse_token_count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    reasoning_count = parse_token_count(output_details.get("reasoning_tokens"))
    # Some hosts count reasoning separately from the completion, which their total reveals.
    if (
        input_count
        and output_count is not None
        and reasoning_count
        and total_count == input_count + output_count + reasoning_count
    ):
        output_count += reasoning_count
    return ProviderResponse(
        # A host that lost its upstream halfway reports that as a choice. It is not a sample.
        [
            _parse_choice(choice)
            for choice in body["choices"]
            if choice.get("finish_reason") != "error"
        ],
        Tokens(
            input=input_count,
            output=output_count,
            cache_write=parse_token_count(input_details.get("cache_write_tokens")),
            cache_read=parse_token_count(input_details.get("cached_tokens")),
            reasoning=reasoning_count,
        ),
        parse_label(body.get("model")),
        response_id=parse_label(body.get("id")),
        created_at=body.get("created"),
        charged_usd=_parse_charge(usage) if "cost" in usage else None,
    )


def parse_refusal(body: object, choice_count: int) -> ProviderResponse | None:
    """Parse the error with which Azure's content filter blocks a prompt."""
    match body:
        case {"error": {"code": "content_filter"}}:
            refusals = [Completion("", "content_filter", refused=True)] * choice_count
            return ProviderResponse(refusals, Tokens(), None, is_prompt_blocked=True)
    return None


def _parse_choice(choice: Json) -> Completion:
    message, finish_reason = choice["message"], parse_label(choice.get("finish_reason"))
    refusal = message.get("refusal")
    return Completion(
        extract_text(message.get("content") or refusal),
        finish_reason,
        bool(refusal) or finish_reason == "content_filter",
        finish_reason == "length",
        _parse_first_token(choice) if choice.get("logprobs") else None,
    )


def _parse_first_token(choice: Json) -> list[tuple[str, float]]:
    logprobs = choice["logprobs"]
    if logprobs.get("content"):
        entries = logprobs["content"][0].get("top_logprobs") or ()
        pairs = [(entry["token"], entry["logprob"]) for entry in entries]
    else:
        # Together maps tokens to log-probabilities, either per position or for the first only.
        by_token = logprobs.get("top_logprobs") or choice.get("top_logprobs") or {}
        pairs = list((by_token[0] if isinstance(by_token, list) else by_token).items())
    return [(str(token), float(value)) for token, value in pairs if isinstance(value, int | float)]


def _parse_charge(usage: Json) -> float | None:
    """Parse OpenRouter's `cost`, which is only its fee if the user brings an upstream key."""
    amounts = [usage["cost"]]
    if usage.get("is_byok") is True:
        amounts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    charges = [
        float(amount)
        for amount in amounts
        if isinstance(amount, int | float) and 0 <= amount < _MAX_CHARGE_USD
    ]
    return sum(charges) if len(charges) == len(amounts) else None


ADAPTER = ProviderAdapter(
    lambda _: "/chat/completions",
    build_parameters,
    build_prompt_fields,
    parse_response,
    parse_refusal,
)
