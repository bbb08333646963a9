"""Process settings from environment variables: URLs, timeouts, metrics and logging."""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import Field, PositiveFloat, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from doxa_core.errors import InputError


def get_data_directory() -> Path:
    return platformdirs.user_data_path("doxa", appauthor=False)


class Settings(BaseSettings):
    """Each field is read from the variable `DOXA_<FIELD_NAME>`."""

    model_config = SettingsConfigDict(env_prefix="DOXA_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    lease_seconds: PositiveFloat = 20
    backoff_seconds: PositiveFloat = 0.25
    outage_seconds: PositiveFloat = 600
    metrics_port: Annotated[int, Field(ge=0, le=65535)] | None = None
    metrics_host: str = "127.0.0.1"
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    token: SecretStr | None = None

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _convert_to_lowercase(cls, value: str) -> str:
        return value.lower()

    @field_validator("broker_url")
    @classmethod
    def _validate_broker_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("the broker must be Redis, as in redis://127.0.0.1:6379/0")
        return url


def load_settings(metrics_port: int | None = None) -> Settings:
    try:
        return Settings() if metrics_port is None else Settings(metrics_port=metrics_port)
    except ValidationError as error:
        first_error = error.errors()[0]
        message = first_error["msg"].removeprefix("Value error, ")
        raise InputError(message, location=f"DOXA_{first_error['loc'][0]}".upper()) from None
