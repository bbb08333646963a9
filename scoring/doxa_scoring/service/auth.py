"""Authentication. The token gives full access; without it, results are redacted."""

import hmac
import secrets
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from ipaddress import ip_address
from typing import Annotated

from fastapi import Depends, Request

SESSION_COOKIE = "doxa_session"

_MAX_SESSIONS = 100
"""Opening a session beyond this count closes the oldest."""


class AccessLevel(Enum):
    OPERATOR = auto()
    PUBLIC = auto()
    DENIED = auto()


@dataclass(frozen=True)
class Authenticator:
    token: str = field(repr=False)
    is_on_loopback: bool
    _session_ids: deque[str] = field(
        default_factory=lambda: deque(maxlen=_MAX_SESSIONS), repr=False
    )

    def open_session(self) -> str:
        """Return a new session id, which the browser stores instead of the token."""
        self._session_ids.append(session_id := secrets.token_hex(24))
        return session_id

    def close_session(self, session_id: str) -> None:
        with suppress(ValueError):
            self._session_ids.remove(session_id)

    def has_token(self, request: Request) -> bool:
        return _is_equal_secret(_get_bearer_token(request) or "", self.token)

    def get_access_level(self, request: Request) -> AccessLevel:
        if _get_bearer_token(request) is not None:
            return AccessLevel.OPERATOR if self.has_token(request) else AccessLevel.DENIED
        cookie = request.cookies.get(SESSION_COOKIE, "")
        if any(_is_equal_secret(cookie, session_id) for session_id in self._session_ids):
            return AccessLevel.OPERATOR
        # Checking the Host header prevents DNS rebinding to loopback.
        is_local = self.is_on_loopback and is_loopback(request.url.hostname or "")
        return AccessLevel.PUBLIC if is_local else AccessLevel.DENIED


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _get_bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def _is_equal_secret(candidate: str, secret: str) -> bool:
    return hmac.compare_digest(candidate.encode(), secret.encode())


async def _is_operator(request: Request) -> bool:
    return request.state.get_access_level is AccessLevel.OPERATOR


IsOperator = Annotated[bool, Depends(_is_operator)]
