"""Resolve a provider's base URL and API key from the environment.

A key is sent only to the base URL that the environment configures for its provider. A study can
set another `base_url`, but requests to it carry no key.
"""

import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit, urlunsplit

from doxa_core.domain.manifest import Manifest
from doxa_core.domain.provider import Provider
from doxa_core.errors import InputError


@dataclass(frozen=True)
class Credentials:
    """The URL and API key that this process uses for a run. Never stored or logged."""

    url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)

    @property
    def secrets(self) -> list[str]:
        password = urlsplit(self.url).password or ""
        return list(filter(None, (self.key, password, unquote(password), urlsplit(self.url).query)))


def get_configured_url(provider: Provider) -> str:
    """Return the provider's base URL from the environment, including secrets, or its default."""
    url = get_environment_variable(provider.base_url_variable)
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{provider.base_url_variable} must start with http:// or https://.")
    return url or provider.base_url


def strip_url_secrets(url: str) -> str:
    """Return `url` without its user information, query and fragment, which can hold secrets."""
    parts = urlsplit(url)
    return urlunsplit(
        (parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", "")
    )


def find_credentials(manifest: Manifest) -> Credentials:
    """Return the credentials for `manifest`, or raise `InputError` if the environment has none."""
    provider, run_base_url = manifest.provider, manifest.base_url
    url = get_configured_url(provider)
    if strip_url_secrets(url) != run_base_url:
        if manifest.is_base_url_from_study or provider.kind in ("self-hosted", "simulated"):
            return Credentials(run_base_url)
        raise InputError(
            f"the run calls {run_base_url}, but here {provider.key_variable} belongs to "
            f"{strip_url_secrets(url) or 'no base URL'}. "
            f"Set {provider.base_url_variable} to the run's base URL."
        )
    key = get_environment_variable(provider.key_variable)
    if not key and provider.kind == "vendor":
        raise InputError(f"{provider.name} needs a key. Set {provider.key_variable}.")
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(
            f"{provider.key_variable} has non-ASCII or control characters. Copy the key again."
        )
    return Credentials(url, key or None)


def get_environment_variable(variable: str) -> str:
    return os.environ.get(variable, "").strip()
