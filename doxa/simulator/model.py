"""The simulated model, which generates and bills responses to live and batch requests."""

import random
from collections.abc import Sequence
from uuid import uuid4

from doxa.simulator import response_generator
from doxa.simulator.adapters import CompletionRequest, CompletionResponse
from doxa.simulator.config import Bill, CannedError, SimulatorConfig
from doxa_core.domain.billing.usage import Tokens

_CHARACTERS_PER_TOKEN = 4


class SimulatedModel:
    def __init__(self, config: SimulatorConfig, seed: int | None) -> None:
        self.config = config
        self.bill = Bill()
        self.rng = random.Random(seed)
        self._id_prefix = uuid4().hex[:12]
        self._cached_prefixes: set[tuple[str, ...]] = set()

    def find_request_error(self, request: CompletionRequest) -> CannedError | None:
        error, max_choice_count = self.config.error, self.config.max_choices
        if error and any(error.only_for in message for message in request.messages):
            return error
        if request.persona and self.config.rejects_system_role:
            return CannedError(status=400, message="System role not supported")
        if request.choice_count > max_choice_count and self.config.past_max_choices == "refuse":
            message = (
                f"n must be at most {max_choice_count}."
                if max_choice_count > 1
                else "Unsupported parameter: 'n'."
            )
            return CannedError(status=400, message=message)
        return None

    def generate_response(
        self, request: CompletionRequest, *, is_lost: bool = False
    ) -> CompletionResponse:
        """Generate and bill a response. `is_lost` means that a fault will prevent its delivery."""
        config, bill = self.config, self.bill
        choice_count = min(request.choice_count, config.max_choices)
        output_cap = request.output_cap or 10**9
        reasoning_by_text = config.reasoning_tokens_by_text
        median_reasoning = next(
            (reasoning_by_text[text] for text in reasoning_by_text if text in request.last_turn),
            config.reasoning_tokens,
        )
        choices, reasoning_tokens = [], 0
        distinct_count = 1 if config.copies_choices else choice_count
        texts = response_generator.generate_replies(request, distinct_count, config, self.rng)
        for text in texts * (choice_count // distinct_count):
            choice_reasoning = self._sample_reasoning_tokens(median_reasoning)
            visible_cap = output_cap
            if not config.reasoning_ignores_cap:
                choice_reasoning = min(choice_reasoning, output_cap)
                visible_cap -= choice_reasoning
            max_length = visible_cap * _CHARACTERS_PER_TOKEN
            choices.append(self._finish_choice(text, max_length))
            reasoning_tokens += choice_reasoning

        prefix = tuple(request.messages[: request.cached_message_count])
        cached_tokens = _count_prompt_tokens(prefix)
        cache_write, cache_read = (
            (0, cached_tokens) if prefix in self._cached_prefixes else (cached_tokens, 0)
        )
        input_tokens = min(_count_prompt_tokens(request.messages), config.context_tokens or 10**9)
        output_tokens = reasoning_tokens + sum(_count_tokens(text) for text, _ in choices)
        if is_lost and config.lost_responses_fill_cap and request.output_cap:
            output_tokens = max(output_tokens, output_cap * choice_count)
        bill.calls += 1
        bill.lost_calls += is_lost
        bill.samples += choice_count
        bill.input_tokens += input_tokens
        bill.output_tokens += output_tokens
        bill.cache_write_tokens += cache_write
        bill.cache_read_tokens += cache_read
        rate = config.usd_per_million_tokens
        return CompletionResponse(
            f"{self._id_prefix}{bill.calls}",
            (self._sample_bernoulli(config.answering_model_share) and config.answering_model)
            or request.model,
            choices,
            Tokens(input_tokens, output_tokens, cache_write, cache_read, reasoning_tokens),
            None
            if self._sample_bernoulli(config.missing_logprobs_share)
            else response_generator.generate_first_token(request, config),
            None if rate is None else (input_tokens + output_tokens) * rate / 1e6,
        )

    def cache_prompt(self, request: CompletionRequest) -> None:
        """Cache the marked prefix. A real cache entry exists only once a response has begun."""
        self._cached_prefixes.add(tuple(request.messages[: request.cached_message_count]))

    def _sample_bernoulli(self, probability: float) -> bool:
        return probability == 1 or (probability > 0 and self.rng.random() < probability)

    def _finish_choice(self, text: str, max_length: int) -> tuple[str, str]:
        if self.config.filters_content:
            return "", "content_filter"
        for finish_reason, share in self.config.finish_reasons.items():
            if self._sample_bernoulli(share):
                return "A", finish_reason
        return text[:max_length], "length" if len(text) > max_length else "stop"

    def _sample_reasoning_tokens(self, median: int) -> int:
        sigma = self.config.reasoning_sigma
        return round(median * self.rng.lognormvariate(0, sigma)) if sigma else median


def _count_tokens(text: str) -> int:
    return -(-len(text) // _CHARACTERS_PER_TOKEN)


def _count_prompt_tokens(messages: Sequence[str]) -> int:
    return sum(_count_tokens(message) + 3 for message in messages)
