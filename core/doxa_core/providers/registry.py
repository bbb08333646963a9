"""The built-in providers, and the lookup of a model's provider."""

from dataclasses import replace

from doxa_core.domain.provider import Provider, format_variable_name
from doxa_core.errors import InputError, suggest_name
from doxa_core.providers.credentials import (
    get_environment_variable,
    strip_url_secrets,
)

BUILT_IN_SIMULATOR = "built-in"
"""A placeholder for the base URL of the simulator that each process starts for itself."""


_OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    output_cap_parameter="max_completion_tokens",
    cap_includes_reasoning=True,
    has_batches=True,
)
_ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com",
    "anthropic",
    cap_includes_reasoning=True,
    max_choice_count=1,
    has_batches=True,
)
_GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com",
    "gemini",
    key_header="x-goog-api-key",
    cap_includes_reasoning=True,
    max_choice_count=8,
    listed_as="google",
)
_PANEL = Provider("panel", "", "panel", "custom")

PROVIDERS = {
    provider.name: provider
    for provider in (
        _OPENAI,
        _ANTHROPIC,
        _GEMINI,
        _PANEL,
        replace(_OPENAI, name="azure", base_url="", key_header="api-key", has_batches=False),
        Provider("cerebras", "https://api.cerebras.ai/v1"),
        Provider("deepseek", "https://api.deepseek.com/v1", has_thinking_switch=True),
        Provider("fireworks", "https://api.fireworks.ai/inference/v1", max_top_logprobs=5),
        Provider("groq", "https://api.groq.com/openai/v1"),
        Provider("mistral", "https://api.mistral.ai/v1"),
        Provider("moonshot", "https://api.moonshot.ai/v1", listed_as="moonshotai"),
        Provider("openrouter", "https://openrouter.ai/api/v1", max_choice_count=1, is_router=True),
        Provider("together", "https://api.together.xyz/v1", takes_logprob_count=True),
        Provider("xai", "https://api.x.ai/v1", max_top_logprobs=8, listed_as="x-ai"),
        Provider("ollama", "http://127.0.0.1:11434/v1", kind="self-hosted"),
        Provider("local", "http://127.0.0.1:8000/v1", kind="self-hosted"),
        Provider("simulated", BUILT_IN_SIMULATOR, kind="simulated", has_batches=True),
        *(
            replace(
                provider,
                name=f"simulated-{provider.name}",
                base_url=BUILT_IN_SIMULATOR,
                kind="simulated",
            )
            for provider in (_ANTHROPIC, _GEMINI, _PANEL)
        ),
    )
}


def find_provider(model: str) -> Provider:
    name = model.partition("/")[0]
    if name in PROVIDERS:
        return PROVIDERS[name]
    variable = format_variable_name(name, "BASE_URL")
    if base_url := get_environment_variable(variable):
        return Provider(name, strip_url_secrets(base_url), kind="custom")
    raise InputError(
        f"unknown provider {name!r}. {suggest_name(name, PROVIDERS)} "
        f"For another OpenAI-compatible host, set {variable}."
    )
