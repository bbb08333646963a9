"""The description of a provider's API. A run stores a copy in its manifest."""

from dataclasses import dataclass
from typing import Literal

from doxa_core.limits import MAX_CHOICES

AdapterName = Literal["openai", "anthropic", "gemini", "panel"]


@dataclass(frozen=True)
class Provider:
    name: str
    base_url: str
    """Empty if the base URL is specific to each account."""
    adapter: AdapterName = "openai"
    kind: Literal["vendor", "custom", "self-hosted", "simulated"] = "vendor"
    key_header: str = "authorization"
    output_cap_parameter: str = "max_tokens"
    """The request field that limits output tokens."""
    cap_includes_reasoning: bool = False
    """Whether the provider documents that the cap limits reasoning tokens too."""
    max_choice_count: int = MAX_CHOICES
    """The upper limit on choices per request."""
    max_top_logprobs: int = 20
    takes_logprob_count: bool = False
    """Whether `logprobs` is a token count, instead of a flag accompanied by `top_logprobs`."""
    has_thinking_switch: bool = False
    """Whether reasoning is disabled by the `thinking` field, instead of an effort of "none"."""
    is_router: bool = False
    """Whether it routes requests to hosts that may not all support the same parameters."""
    has_batches: bool = False
    listed_as: str | None = None
    """The provider's identifier in genai-prices, if it differs from `name`."""

    @property
    def key_variable(self) -> str:
        return format_variable_name(self.name, "API_KEY")

    @property
    def base_url_variable(self) -> str:
        return format_variable_name(self.name, "BASE_URL")

    @property
    def supports_json_schema(self) -> bool:
        return self.adapter in ("openai", "anthropic", "gemini")

    @property
    def supports_logprobs(self) -> bool:
        return self.adapter in ("openai", "gemini")

    def build_auth_headers(self, key: str | None) -> dict[str, str]:
        scheme = "Bearer " if self.key_header == "authorization" else ""
        return {self.key_header: scheme + key} if key else {}

    @property
    def default_concurrency(self) -> int:
        return 8 if self.kind == "self-hosted" else 64


def format_variable_name(provider_name: str, suffix: str) -> str:
    """Return the name of a provider's environment variable, such as `OPENAI_API_KEY`."""
    return f"{provider_name.upper().replace('-', '_')}_{suffix}"
