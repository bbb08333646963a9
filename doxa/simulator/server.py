"""Run the simulator on loopback in a background thread."""

import asyncio
import socket
import threading
from functools import cache

from aiohttp import web
from uvloop import new_event_loop

from doxa.simulator.config import SimulatorConfig
from doxa.simulator.handlers import SimulatedProvider
from doxa_core.errors import InputError

_LISTEN_BACKLOG = 4096


def start_server(config: SimulatorConfig, port: int = 0, seed: int | None = None) -> str:
    """Start a server that runs until the process exits, and return its base URL."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=_LISTEN_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from None
    provider = SimulatedProvider(config, seed)

    async def serve() -> None:
        server = web.Server(provider.handle_request, access_log=None, handler_cancellation=True)
        await asyncio.get_running_loop().create_server(
            server, sock=listener, backlog=_LISTEN_BACKLOG
        )
        await asyncio.Event().wait()

    base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    loop = new_event_loop()
    threading.Thread(target=loop.run_until_complete, args=[serve()], daemon=True).start()
    return base_url


@cache
def get_built_in_url() -> str:
    """Return the base URL of this process's simulator, starting it on first use."""
    return start_server(SimulatorConfig())
