"""Doxa's own API contract, through which a third party's synthetic panel can be evaluated."""

import json

from doxa_core.domain.billing.usage import Tokens
from doxa_core.domain.manifest import Manifest
from doxa_core.domain.option_order import get_option_letter
from doxa_core.parsing.elicitation import Completion, get_elicitation
from doxa_worker.providers.adapters.base import (
    Json,
    Prompt,
    ProviderAdapter,
    ProviderResponse,
    extract_text,
    parse_label,
    parse_token_count,
)


def build_parameters(manifest: Manifest, choice_count: int, option_count: int) -> Json:
    is_probabilistic = get_elicitation(manifest.elicitation).is_probabilistic
    return_type = "distribution" if is_probabilistic else "answer"
    request: Json = {"model": manifest.model_id, "return": return_type, "n": choice_count}
    if manifest.temperature is not None:
        request["temperature"] = manifest.temperature
    return request


def build_prompt_fields(prompt: Prompt) -> Json:
    return {
        "question": prompt.question.text,
        "stimulus": prompt.question.stimulus,
        "options": [
            prompt.question.options[option_index].text for option_index in prompt.display_order
        ],
        "persona": prompt.persona,
        "messages": [message._asdict() for message in prompt.messages],
    }


def parse_response(body: Json, choice_count: int) -> ProviderResponse:
    usage = body.get("usage") or {}
    tokens = Tokens(
        parse_token_count(usage.get("input_tokens")), parse_token_count(usage.get("output_tokens"))
    )
    return ProviderResponse(
        [*map(_parse_answer, body["answers"])], tokens, parse_label(body.get("model"))
    )


def _parse_answer(answer: Json) -> Completion:
    """Convert each kind of answer to the text that a model would have returned."""
    if answer.get("refused"):
        return Completion(extract_text(answer.get("text")), refused=True)
    if "shares" in answer:
        shares = {
            get_option_letter(index): round(share, 4)
            for index, share in enumerate(answer["shares"])
        }
        return Completion(json.dumps(shares))
    if type(option_index := answer.get("option")) is int and option_index >= 0:
        return Completion(json.dumps({"answer": get_option_letter(option_index)}))
    return Completion(extract_text(answer["text"]))


ADAPTER = ProviderAdapter(
    lambda _: "/answers", build_parameters, build_prompt_fields, parse_response
)
