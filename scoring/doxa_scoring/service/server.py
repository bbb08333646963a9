"""Runs the HTTP server. Binding beyond loopback requires a token."""

import logging
import re
import secrets
import signal
import socket
from collections.abc import Callable

import uvicorn

from doxa_core.errors import InputError
from doxa_core.settings import Settings
from doxa_core.storage.database import Database
from doxa_scoring.service.app import create_app
from doxa_scoring.service.auth import Authenticator, is_loopback

log = logging.getLogger(__name__)


def serve(
    settings: Settings, host: str, port: int, disclosure: str, print_message: Callable[[str], None]
) -> None:
    """Serve until SIGTERM or SIGINT. A generated token goes to `print_message`, not to the log."""
    authenticator = _create_authenticator(settings, host)
    with Database.open_with_retries(settings) as database, _open_listener(host, port) as listener:
        app = create_app(database, settings, authenticator, disclosure)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=5)
        server = uvicorn.Server(config)
        # Uvicorn installs its handlers only once it runs, and re-raises the signal after it stops.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, server.handle_exit)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Scoring service ready. It is at %s", url)
        if settings.token is None:
            print_message(
                f"To see what the banks withhold too, open {url}/sign-in#{authenticator.token}"
            )
        server.run([listener])


def _create_authenticator(settings: Settings, host: str) -> Authenticator:
    if settings.token is None:
        if not is_loopback(host):
            raise InputError(
                f"Other machines could reach {host!r}, so it needs a token. Set DOXA_TOKEN, "
                "for example to the output of `openssl rand -hex 24`."
            )
        return Authenticator(secrets.token_hex(24), is_on_loopback=True)
    token = settings.token.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise InputError(
            "must be 16 or more ASCII characters, with no space.", location="DOXA_TOKEN"
        )
    return Authenticator(token, is_loopback(host))


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
