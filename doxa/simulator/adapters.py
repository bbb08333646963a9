"""Server-side request parsing and response formatting for each provider API."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.option_order import get_option_letter

type Json = dict[str, Any]

_ANTHROPIC_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
_GEMINI_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}


class CompletionRequest(NamedTuple):
    model: str
    persona: str
    turns: list[str]
    output_cap: int | None
    choice_count: int = 1
    has_schema: bool = False
    has_logprobs: bool = False
    cached_message_count: int = 0
    """The number of messages, including the persona, up to the last cache breakpoint."""

    @property
    def last_turn(self) -> str:
        return self.turns[-1]

    @property
    def messages(self) -> list[str]:
        return [self.persona, *self.turns] if self.persona else self.turns


class CompletionResponse(NamedTuple):
    id: str
    model: str
    choices: list[tuple[str, str]]
    """Each choice's text and OpenAI-style finish reason."""
    tokens: Tokens
    first_token: dict[str, float] | None
    charged_usd: float | None = None


class ServerAdapter(NamedTuple):
    parse_request: Callable[[Json, str], CompletionRequest]
    """Takes the request's body and path."""
    format_response: Callable[[CompletionResponse], Json]
    format_error: Callable[[str, str | None], Json]
    usage_key: str = "usage"


def _extract_text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else content[0]["text"]


def _parse_openai_request(body: Json, path: str) -> CompletionRequest:
    texts = [_extract_text(message["content"]) for message in body["messages"]]
    persona = texts.pop(0) if body["messages"][0]["role"] == "system" else ""
    return CompletionRequest(
        body["model"],
        persona,
        texts,
        body.get("max_completion_tokens", body.get("max_tokens")),
        int(body.get("n", 1)),
        "response_format" in body,
        bool(body.get("logprobs")),
    )


def _format_openai_response(response: CompletionResponse) -> Json:
    logprobs, tokens = None, response.tokens
    if response.first_token:
        top_logprobs = [
            {"token": token, "logprob": value} for token, value in response.first_token.items()
        ]
        logprobs = {"content": [top_logprobs[0] | {"top_logprobs": top_logprobs}]}
    return {
        "id": f"chatcmpl-{response.id}",
        "object": "chat.completion",
        "created": 0,
        "model": response.model,
        "choices": [
            {
                "index": index,
                "message": {"role": "assistant", "content": text},
                "finish_reason": finish_reason,
                "logprobs": logprobs,
            }
            for index, (text, finish_reason) in enumerate(response.choices)
        ],
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": (tokens.input or 0) + (tokens.output or 0),
            "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
            **({} if response.charged_usd is None else {"cost": response.charged_usd}),
        },
    }


def _format_openai_error(message: str, code: str | None) -> Json:
    return {"error": {"message": message, "type": code or "error", "param": None, "code": code}}


def _parse_anthropic_request(body: Json, path: str) -> CompletionRequest:
    contents = [body["system"]] if "system" in body else []
    contents += [message["content"] for message in body["messages"]]
    texts = [*map(_extract_text, contents)]
    breakpoints = [
        position
        for position, content in enumerate(contents, 1)
        if content and "cache_control" in content[0]
    ]
    persona = texts.pop(0) if "system" in body else ""
    return CompletionRequest(
        body["model"],
        persona,
        texts,
        body["max_tokens"],
        has_schema="format" in body.get("output_config", {}),
        cached_message_count=max(breakpoints, default=0),
    )


def _format_anthropic_response(response: CompletionResponse) -> Json:
    ((text, finish_reason),) = response.choices
    total_input, output, cache_write, cache_read, reasoning = (
        token_count or 0 for token_count in response.tokens
    )
    return {
        "id": f"msg_{response.id}",
        "type": "message",
        "role": "assistant",
        "model": response.model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": _ANTHROPIC_STOP_REASONS.get(finish_reason, finish_reason),
        "stop_sequence": None,
        "usage": {
            "input_tokens": total_input - cache_write - cache_read,
            "cache_creation_input_tokens": cache_write,
            "cache_read_input_tokens": cache_read,
            "output_tokens": output,
            "output_tokens_details": {"thinking_tokens": reasoning},
        },
    }


def _format_anthropic_error(message: str, code: str | None) -> Json:
    return {"type": "error", "error": {"type": code or "api_error", "message": message}}


def _parse_gemini_request(body: Json, path: str) -> CompletionRequest:
    config, system = body.get("generationConfig", {}), body.get("systemInstruction")
    return CompletionRequest(
        path.rpartition("/")[2].partition(":")[0],
        system["parts"][0]["text"] if system else "",
        [content["parts"][0]["text"] for content in body["contents"]],
        config.get("maxOutputTokens"),
        int(config.get("candidateCount", 1)),
        "responseJsonSchema" in config,
        bool(config.get("responseLogprobs")),
    )


def _format_gemini_response(response: CompletionResponse) -> Json:
    top_logprobs = [
        {"token": token, "logProbability": value}
        for token, value in (response.first_token or {}).items()
    ]
    logprobs = (
        {"logprobsResult": {"topCandidates": [{"candidates": top_logprobs}]}}
        if top_logprobs
        else {}
    )
    tokens = response.tokens
    return {
        "responseId": response.id,
        "modelVersion": response.model,
        "candidates": [
            {
                "index": index,
                "content": {"role": "model", "parts": [{"text": text}]},
                "finishReason": _GEMINI_FINISH_REASONS.get(finish_reason, finish_reason.upper()),
                **logprobs,
            }
            for index, (text, finish_reason) in enumerate(response.choices)
        ],
        "usageMetadata": {
            "promptTokenCount": tokens.input,
            "candidatesTokenCount": (tokens.output or 0) - (tokens.reasoning or 0),
            "thoughtsTokenCount": tokens.reasoning,
        },
    }


def _format_gemini_error(message: str, code: str | None) -> Json:
    return {"error": {"message": message, "status": code or "UNKNOWN"}}


def _parse_panel_request(body: Json, path: str) -> CompletionRequest:
    turns = [message["content"] for message in body["messages"] if message["role"] != "system"]
    return CompletionRequest(
        body["model"], body["persona"], turns, None, int(body["n"]), has_schema=True
    )


def _format_panel_response(response: CompletionResponse) -> Json:
    return {
        "model": response.model,
        "answers": [_format_panel_answer(text) for text, _ in response.choices],
        "usage": {"input_tokens": response.tokens.input, "output_tokens": response.tokens.output},
    }


def _format_panel_answer(text: str) -> Json:
    if not text.startswith("{"):
        return {"text": text}
    reply = json.loads(text)
    if "answer" in reply:
        return {
            "option": next(
                index for index in count() if get_option_letter(index) == reply["answer"]
            )
        }
    return {"shares": [percent / 100 for percent in reply.values()]}


OPENAI = ServerAdapter(_parse_openai_request, _format_openai_response, _format_openai_error)
ANTHROPIC = ServerAdapter(
    _parse_anthropic_request, _format_anthropic_response, _format_anthropic_error
)
ADAPTERS_BY_PATH_SUFFIX = {
    "/chat/completions": OPENAI,
    "/messages": ANTHROPIC,
    ":generateContent": ServerAdapter(
        _parse_gemini_request, _format_gemini_response, _format_gemini_error, "usageMetadata"
    ),
    "/answers": ServerAdapter(_parse_panel_request, _format_panel_response, _format_openai_error),
}
