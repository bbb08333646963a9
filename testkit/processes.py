"""Subprocess management, port reservation and polling."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

DOXA = [sys.executable, "-m", "doxa"]

# Below the ephemeral port range.
_PORTS = range(12_000, 16_000)


class MissingProgramError(Exception):
    pass


def reserve_port():
    """Return a free TCP port, reserved for the lifetime of this process.

    Test processes exclude each other by binding the UDP port with the same number.
    """
    for port in _PORTS:
        claim, probe = socket.socket(type=socket.SOCK_DGRAM), socket.socket()
        with claim, probe, suppress(OSError):
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            claim.detach()
            return port
    raise OSError("every port in the range is in use")


def wait_until(condition, timeout_seconds=60, poll_seconds=0.02):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition not met within {timeout_seconds} s")
        time.sleep(poll_seconds)
    return result


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A restartable subprocess whose output is appended to `log`."""

    def __init__(self, command, log, env=None, **options):
        self.log = log
        self._command, self._options = [str(part) for part in command], options
        self._env = {**os.environ, **(env or {})}
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self._command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self._options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def is_running(self):
        return self.popen.poll() is None

    def send_signal(self, signal_number):
        self.popen.send_signal(signal_number)

    def wait(self, timeout_seconds=60):
        return self.popen.wait(timeout_seconds)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait()
