"""Anthropic's Messages API."""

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

_API_VERSION = "2026-10-21"
_TOKEN_LIMIT_STOP_REASONS = ("max_tokens", "model_context_window_exceeded")


def build_parameters(manifest: Manifest, choice_count: int, option_count: int) -> Json:
    request: Json = {
        "model": manifest.model_id,
        "max_tokens": manifest.max_output_tokens,
    }
    if manifest.temperature is not None:
        request["temperature"] = manifest.temperature
    output_config: Json = {}
    if manifest.reasoning_effort == "none":
        request["thinking"] = {"type": "disabled"}
    elif manifest.reasoning_effort:
        output_config["effort"] = manifest.reasoning_effort
    if get_elicitation(manifest.elicitation).uses_json_schema:
        output_config["format"] = {
            "type": "json_schema",
            "schema": build_answer_schema(option_count),
        }
    return request | ({"output_config": output_config} if output_config else {})


def build_prompt_fields(prompt: Prompt) -> Json:
    request: Json = {"messages": []}
    for role, text in prompt.messages:
        if role == "system":
            request["system"] = _build_cached_content(text) if prompt.should_cache_persona else text
        else:
            request["messages"].append({"role": role, "content": text})
    if prompt.should_cache_prompt:
        request["messages"][-1]["content"] = _build_cached_content(prompt.messages[-1].content)
    return request


def _build_cached_content(text: str) -> list[Json]:
    """Mark the prompt up to the end of `text` for the provider's cache."""
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def parse_response(body: Json, choice_count: int) -> ProviderResponse:
    usage, stop_reason = body.get("usage") or {}, parse_label(body.get("stop_reason"))
    uncached_count = parse_token_count(usage.get("input_tokens"))
    cache_write_count = parse_token_count(usage.get("cache_creation_input_tokens"))
    cache_read_count = parse_token_count(usage.get("cache_read_input_tokens"))
    output_details = usage.get("output_tokens_details") or {}
    return ProviderResponse(
        [
            Completion(
                extract_text(body["content"]),
                stop_reason,
                stop_reason == "refusal",
                stop_reason in _TOKEN_LIMIT_STOP_REASONS,
            )
        ],
        Tokens(
            # This API counts cached tokens separately; Doxa includes them in the input.
            input=None
            if uncached_count is None
            else parse_token_count(
                uncached_count + (cache_write_count or 0) + (cache_read_count or 0)
            ),
            output=parse_token_count(usage.get("output_tokens")),
            cache_write=cache_write_count,
            cache_read=cache_read_count,
            reasoning=parse_token_count(output_details.get("thinking_tokens")),
        ),
        parse_label(body.get("model")),
        response_id=parse_label(body.get("id")),
    )


ADAPTER = ProviderAdapter(
    lambda _: "/v1/messages",
    build_parameters,
    build_prompt_fields,
    parse_response,
    headers=[("anthropic-version", _API_VERSION)],
    quota_header_template="anthropic-ratelimit-{kind}-{part}",
)
