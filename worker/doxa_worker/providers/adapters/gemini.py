"""Google's Gemini API."""

from urllib.parse import quote

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.manifest import Manifest
from doxa_core.parsing.elicitation import Completion, get_elicitation
from doxa_core.providers.capabilities import find_capabilities
from doxa_worker.providers.adapters.base import (
    Json,
    Prompt,
    ProviderAdapter,
    ProviderResponse,
    build_answer_schema,
    parse_label,
    parse_token_count,
)

_BLOCKED_FINISH_REASONS = {
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "MODEL_ARMOR",
}
_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192}
_MAX_THINKING_BUDGET = 24_576


def build_path(manifest: Manifest) -> str:
    version = "v1beta" if manifest.model_id.endswith("-latest") else "v1"
    return f"/{version}/models/{quote(manifest.model_id, safe='')}:generateContent"


def build_parameters(manifest: Manifest, choice_count: int, option_count: int) -> Json:
    config: Json = {"maxOutputTokens": manifest.max_output_tokens}
    if manifest.temperature is not None:
        config["temperature"] = manifest.temperature
    if effort := manifest.reasoning_effort:
        config["thinkingConfig"] = (
            {"thinking_budget": _THINKING_BUDGETS.get(effort, _MAX_THINKING_BUDGET)}
            if find_capabilities(manifest.model).has_thinking_budget
            else {"thinking_level": effort.upper()}
        )
    elicitation = get_elicitation(manifest.elicitation)
    if elicitation.uses_json_schema:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = build_answer_schema(option_count)
    if elicitation.uses_logprobs:
        config |= {"responseLogprobs": True, "logprobs": manifest.top_logprobs}
    if choice_count > 1:
        config["candidateCount"] = choice_count
    return {"generationConfig": config}


def build_prompt_fields(prompt: Prompt) -> Json:
    request: Json = {"contents": []}
    for role, text in prompt.messages:
        content = {"parts": [{"text": text}], "role": "model" if role == "assistant" else "user"}
        if role == "system":
            request["systemInstruction"] = content
        else:
            request["contents"].append(content)
    return request


def parse_response(body: Json, choice_count: int) -> ProviderResponse:
    usage = body.get("usageMetadata") or {}
    reasoning_count = parse_token_count(usage.get("thoughtsTokenCount"))
    # This API omits a count of 0, and counts thinking separately from the output.
    output_count = (parse_token_count(usage.get("candidatesTokenCount")) or 0) + (
        reasoning_count or 0
    )
    block_reason = parse_label((body.get("promptFeedback") or {}).get("blockReason"))
    return ProviderResponse(
        [Completion("", block_reason, refused=True)] * choice_count
        if block_reason
        else [*map(_parse_candidate, body["candidates"])],
        Tokens(
            input=parse_token_count(usage.get("promptTokenCount")),
            output=parse_token_count(output_count) if usage else None,
            cache_read=parse_token_count(usage.get("cachedContentTokenCount")),
            reasoning=reasoning_count,
        ),
        parse_label(body.get("modelVersion")),
        is_prompt_blocked=bool(block_reason),
        response_id=parse_label(body.get("responseId")),
    )


def _parse_candidate(candidate: Json) -> Completion:
    parts = (candidate.get("content") or {}).get("parts") or ()
    finish_reason = parse_label(candidate.get("finishReason"))
    positions = (candidate.get("logprobsResult") or {}).get("topCandidates")
    top_tokens = positions[0]["candidates"] if positions else ()
    return Completion(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        finish_reason,
        finish_reason in _BLOCKED_FINISH_REASONS,
        finish_reason == "MAX_TOKENS",
        [(str(entry["token"]), entry.get("logProbability", 0) + 0.0) for entry in top_tokens]
        or None,
    )


ADAPTER = ProviderAdapter(build_path, build_parameters, build_prompt_fields, parse_response)
