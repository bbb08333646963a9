"""Provider registry, credentials, model capabilities and pricing."""
