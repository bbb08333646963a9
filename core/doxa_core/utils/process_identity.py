"""Detect that a lease owner's process has exited, if it ran on this machine."""

import socket
from functools import cache
from pathlib import Path

import psutil


@cache
def get_machine_id() -> str:
    """Return an identifier of this host, boot and PID namespace, within which PIDs are valid."""
    boot_id_path, pid_namespace_path = (
        Path("/proc/sys/kernel/random/boot_id"),
        Path("/proc/self/ns/pid"),
    )
    if boot_id_path.exists() and pid_namespace_path.exists():
        boot_id = boot_id_path.read_text().strip()
        return f"{socket.gethostname()}/{boot_id}/{pid_namespace_path.stat().st_ino}"
    return f"{socket.gethostname()}/{psutil.boot_time():.0f}"


def is_known_dead(machine_id: str, pid: int) -> bool:
    """Return whether process `pid` has exited. False if that cannot be determined from here."""
    if machine_id != get_machine_id():
        return False
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
