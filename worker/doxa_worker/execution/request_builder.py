"""Builds a cell's request body, and the record of the call that sent it."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from hashlib import blake2b
from typing import NamedTuple

from doxa_core.domain.billing.usage import CallStatus
from doxa_core.domain.design import Cell, Design
from doxa_core.domain.extra_body import merge_fields
from doxa_core.parsing.elicitation import ResponseParser
from doxa_core.prompts.renderer import MIN_CACHEABLE_PROMPT_TOKENS, PromptRenderer, estimate_tokens
from doxa_core.providers.capabilities import find_capabilities
from doxa_core.storage.repositories.calls import CallRecord, SampleRecord
from doxa_worker.providers.adapters import ADAPTERS
from doxa_worker.providers.adapters.base import Json, Prompt, ProviderResponse
from doxa_worker.providers.errors import CallFailure

_PARSER_CACHE_SIZE = 20_000
# With more personas, the provider's cache entry would expire before a persona's next question.
_MAX_CACHED_PERSONAS = 200


class EncodedPrompt(NamedTuple):
    fields: Json
    json: bytes
    """`fields` as the suffix of a request body, reused by all of the prompt's calls."""
    is_cached: bool
    """Whether the request asks the provider to cache the whole prompt."""


class RequestBuilder:
    """Serves both live calls and the lines of a batch."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._adapter = ADAPTERS[design.manifest.provider.adapter]
        self._renderer = PromptRenderer(design)
        self._output_cap = design.manifest.max_output_tokens
        self._has_cache_breakpoints = (
            design.manifest.provider.name in ("openai", "azure")
            and find_capabilities(design.manifest.model).has_cache_breakpoints
        )
        self._get_parameters = cache(self._build_parameters)
        self._get_parameters_json = cache(self._encode_parameters)
        self._get_parser = lru_cache(_PARSER_CACHE_SIZE)(partial(ResponseParser, design))
        self._can_cache_personas = (
            len(design.questions) > 1 and len(design.personas) <= _MAX_CACHED_PERSONAS
        )

    def encode_prompt(
        self, cell: Cell, permutation_index: int, *, is_repeated: bool
    ) -> EncodedPrompt:
        """Render and encode a prompt. `is_repeated` means that several requests will send it.

        A cache write costs extra, so caching is requested only for text that will be sent again.
        """
        design, messages = self._design, self._renderer.render(cell, permutation_index)
        is_long = estimate_tokens(messages) >= MIN_CACHEABLE_PROMPT_TOKENS
        has_long_persona = is_long and estimate_tokens(messages[:1]) >= MIN_CACHEABLE_PROMPT_TOKENS
        prompt = Prompt(
            messages,
            design.questions[cell.question_index],
            self._get_parser(cell.question_index, permutation_index).display_order,
            design.personas[cell.persona_index].description,
            should_cache_persona=has_long_persona and self._can_cache_personas,
            should_cache_prompt=is_long and is_repeated,
            needs_cache_breakpoints=is_long and self._has_cache_breakpoints,
        )
        fields = self._adapter.build_prompt_fields(prompt)
        suffix = b", " + json.dumps(fields).encode()[1:]
        return EncodedPrompt(fields, suffix, prompt.should_cache_prompt)

    def build_body(self, cell: Cell, prompt: EncodedPrompt, choice_count: int) -> Json:
        return self._get_parameters(choice_count, self._count_options(cell)) | prompt.fields

    def encode_body(self, cell: Cell, prompt_json: bytes, choice_count: int) -> bytes:
        """Return `build_body` as JSON, given `EncodedPrompt.json`."""
        # This runs for every live call. Joining the two encoded parts is over ten times faster
        # than encoding the body again.
        parameters = self._get_parameters_json(choice_count, self._count_options(cell))
        return parameters.encode()[:-1] + prompt_json

    def is_schema_ignored(self, cell: Cell, response: ProviderResponse) -> bool:
        return self._get_parser(cell.question_index, 0).is_schema_ignored(response.choices[0])

    def build_call_record(
        self,
        cell: Cell,
        permutation_index: int,
        indexes: Sequence[int],
        result: ProviderResponse | CallFailure,
        duration_seconds: float,
        prompt_bytes: int,
    ) -> CallRecord:
        """Parse the `result` of a request for `indexes`. Its choices fill them in order."""
        parameters = self._get_parameters_json(len(indexes), self._count_options(cell))
        if isinstance(result, CallFailure):
            return CallRecord(
                cell.number,
                result.status,
                parameters,
                duration_seconds,
                result.http_status,
                result.message,
                tokens=result.tokens,
                choice_count=len(indexes),
                prompt_bytes=prompt_bytes,
            )
        parse = self._get_parser(cell.question_index, permutation_index).parse
        samples = [
            SampleRecord(
                index,
                choice.text.encode(errors="surrogatepass"),
                choice.finish_reason,
                choice.refused,
                choice.hit_token_limit,
                permutation_index,
                outcome_code,
                shares,
                json.dumps(choice.first_token) if choice.first_token else None,
            )
            for index, choice, (outcome_code, shares) in zip(
                indexes, result.choices, map(parse, result.choices), strict=False
            )
        ]
        return CallRecord(
            cell.number,
            CallStatus.OK,
            parameters,
            duration_seconds,
            http_status=200,
            model=result.model,
            is_simulated=result.is_simulated,
            tokens=result.tokens,
            samples=samples,
            choice_count=0 if result.is_prompt_blocked else len(result.choices),
            prompt_bytes=prompt_bytes,
            charged_usd=result.charged_usd,
            response_hash=_hash_response(result),
            output_cap=self._output_cap,
        )

    def _count_options(self, cell: Cell) -> int:
        return len(self._design.questions[cell.question_index].options)

    def _build_parameters(self, choice_count: int, option_count: int) -> Json:
        manifest = self._design.manifest
        parameters = self._adapter.build_parameters(manifest, choice_count, option_count)
        return merge_fields(parameters, manifest.extra_body)

    def _encode_parameters(self, choice_count: int, option_count: int) -> str:
        return json.dumps(self._get_parameters(choice_count, option_count))


def _hash_response(response: ProviderResponse) -> int | None:
    if not response.response_id:
        return None
    choices = response.choices
    content = f"{response.response_id} {response.created_at} {len(choices)} {choices[0].text}"
    return int.from_bytes(blake2b(content.encode(errors="surrogatepass")).digest()[:7])
