"""Redacts the API keys and passwords that a provider echoes."""

import json
import re
from collections.abc import Collection

from doxa_worker.providers.adapters.base import ProviderResponse

_MASK = "[secret]"
# Servers that need no key are given one of these, and a reply may well contain the word.
_PLACEHOLDERS = {"none", "null", "empty", "dummy", "test", "ollama", "local", "unused"}
_MIN_KEY_LENGTH = 4


class Redactor:
    def __init__(self, secrets: Collection[str]) -> None:
        self._message_pattern = _compile_pattern(secrets)
        self._response_pattern = _compile_pattern(
            [
                secret
                for secret in secrets
                if len(secret) >= _MIN_KEY_LENGTH and secret.lower() not in _PLACEHOLDERS
            ]
        )

    def redact_message(self, message: str) -> str:
        return self._message_pattern.sub(_MASK, message) if self._message_pattern else message

    def redact_response(self, response: ProviderResponse) -> ProviderResponse:
        """Redact the decoded strings, so that no JSON escape in the body can hide a key."""
        if (pattern := self._response_pattern) is None:
            return response
        texts = [response.model or ""]
        for choice in response.choices:
            texts += (choice.text, choice.finish_reason or "")
            if choice.first_token:
                texts += (token for token, _ in choice.first_token)
        if not pattern.search("\n".join(texts)):
            return response
        choices = [
            choice._replace(
                text=pattern.sub(_MASK, choice.text),
                finish_reason=choice.finish_reason and pattern.sub(_MASK, choice.finish_reason),
                first_token=choice.first_token
                and [(pattern.sub(_MASK, token), logprob) for token, logprob in choice.first_token],
            )
            for choice in response.choices
        ]
        return response._replace(
            choices=choices, model=response.model and pattern.sub(_MASK, response.model)
        )


def _compile_pattern(secrets: Collection[str]) -> re.Pattern[str] | None:
    """Match each secret, also as escaped in nested JSON such as a structured reply."""
    variants = set(secrets)
    for secret in secrets:
        escaped = json.dumps(secret)[1:-1]
        variants |= {escaped, escaped.replace("/", "\\/")}
    longest_first = sorted(variants, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first))) if variants else None
