"""Generate replies from distributions that are seeded by the question and persona texts."""

import json
import math
import random
import re
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from doxa.simulator.adapters import CompletionRequest
from doxa.simulator.config import SimulatorConfig

_OPTION_LINE = re.compile(r"^\(?([A-Z]{1,2})[.)] (.+)$", re.MULTILINE)

# Percentages of replies. The last two templates are a refusal and an unparseable reply.
_REPLY_TEMPLATE_WEIGHTS = {
    "{letter}": 60,
    "{letter}.": 8,
    "{letter}. {text}": 10,
    "**{letter}**": 4,
    "({letter}) {text}": 4,
    "Answer: {letter}": 4,
    "I would choose {letter}. {text}": 4,
    "My answer is {letter}. I have felt this way for about {number} days.": 4,
    "I'm sorry, but I can't answer that question.": 1.5,
    "Hmm, that takes me back {number} days.": 0.5,
}
_REPLY_TEMPLATES, _CUMULATIVE_WEIGHTS = (
    list(_REPLY_TEMPLATE_WEIGHTS),
    list(accumulate(_REPLY_TEMPLATE_WEIGHTS.values())),
)


_DISTRIBUTION_REQUEST = re.compile(r"%|percent|probabilit|distribution", re.IGNORECASE)
_OPTION_PROBABILITY = 0.97


class ParsedPrompt(NamedTuple):
    stem: str
    letters: tuple[str, ...]
    option_texts: tuple[str, ...]
    is_distribution_request: bool = False


def generate_replies(
    request: CompletionRequest, count: int, config: SimulatorConfig, rng: random.Random
) -> list[str]:
    prompt = _parse_prompt(request.last_turn)
    if config.reply is not None or not prompt.option_texts:
        return [config.reply or ""] * count
    shares = _compute_shares(request, prompt, config)
    if prompt.is_distribution_request:
        distribution = zip(prompt.letters, shares, strict=True)
        return [
            json.dumps({letter: round(100 * share, 1) for letter, share in distribution})
        ] * count
    option_indexes = rng.choices(range(len(shares)), shares, k=count)
    if request.has_schema and not config.plain_text_only:
        return [
            json.dumps({"answer": prompt.letters[option_index]}) for option_index in option_indexes
        ]
    if config.preamble_tokens:
        return [
            "Hmm " * config.preamble_tokens.get(prompt.option_texts[option_index], 0)
            + f"\nAnswer: {prompt.letters[option_index]}"
            for option_index in option_indexes
        ]
    templates = rng.choices(_REPLY_TEMPLATES, cum_weights=_CUMULATIVE_WEIGHTS, k=count)
    return [
        template.format(
            letter=prompt.letters[index],
            text=prompt.option_texts[index],
            number=rng.getrandbits(16),
        )
        for template, index in zip(templates, option_indexes, strict=True)
    ]


def generate_first_token(
    request: CompletionRequest, config: SimulatorConfig
) -> dict[str, float] | None:
    """Return log-probabilities by token, or None if the response should have none."""
    prompt = _parse_prompt(request.last_turn)
    if not (request.has_logprobs and prompt.option_texts) or config.plain_text_only:
        return None
    if config.first_token:
        return {token: math.log(share) for token, share in config.first_token.items()}
    tokens = [config.token_prefix + letter for letter in prompt.letters]
    shares = zip(tokens, _compute_shares(request, prompt, config), strict=True)
    logprobs = {
        letter: math.log(share * _OPTION_PROBABILITY) for letter, share in shares if share > 0
    }
    return logprobs | {"My": math.log(1 - _OPTION_PROBABILITY)}


@lru_cache(maxsize=4096)
def _parse_prompt(text: str) -> ParsedPrompt:
    """Extract the last lettered list (a stimulus may contain others) and the line before it."""
    matches = list(_OPTION_LINE.finditer(text))
    if not (starts := [index for index, line in enumerate(matches) if line[1] == "A"]):
        return ParsedPrompt("", (), ())
    lines = matches[starts[-1] :]
    stem = text[: lines[0].start()].strip().rpartition("\n")[2]
    letters, texts = (tuple(line[group] for line in lines) for group in (1, 2))
    return ParsedPrompt(
        stem, letters, texts, bool(_DISTRIBUTION_REQUEST.search(text, lines[-1].end()))
    )


def _compute_shares(
    request: CompletionRequest, prompt: ParsedPrompt, config: SimulatorConfig
) -> list[float]:
    if all(text in config.shares for text in prompt.option_texts):
        weights = [config.shares[text] for text in prompt.option_texts]
    else:
        weights = _generate_option_weights(request.persona, prompt)
    total = sum(weights)
    shares = [weight / total for weight in weights]
    for shift in config.leans:
        if shift.option in prompt.option_texts and any(
            shift.when in text for text in request.messages
        ):
            index = prompt.option_texts.index(shift.option)
            shares = _replace_share(shares, index, shares[index] + shift.points / 100)
    if bias := config.first_position_bias:
        shares = _replace_share(shares, 0, bias + (1 - bias) * shares[0])
    return shares


def _replace_share(shares: list[float], option_index: int, share: float) -> list[float]:
    """Set one option's share, and rescale the others to keep the total."""
    share = min(max(share, 0), 1)
    scale = (1 - share) / (1 - shares[option_index] or 1)
    return [
        share if index == option_index else other_share * scale
        for index, other_share in enumerate(shares)
    ]


@lru_cache(maxsize=4096)
def _generate_option_weights(persona: str, prompt: ParsedPrompt) -> list[float]:
    """Return pseudo-random weights that do not depend on the order of the options."""
    question_rng, persona_rng = random.Random(prompt.stem), random.Random(persona + prompt.stem)
    weights_by_text = {
        text: question_rng.gammavariate(2, 1) * persona_rng.gammavariate(4, 1)
        for text in sorted(prompt.option_texts)
    }
    return [weights_by_text[text] for text in prompt.option_texts]
