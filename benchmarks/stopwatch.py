"""Runs a command, and writes its seconds, peak megabytes and exit status to a file.

A child inherits its parent's peak memory, so the parent must be a minimal process.
"""

import os
import sys
import time
from pathlib import Path

_, output_path, *command = sys.argv
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
seconds = time.perf_counter() - started
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
Path(output_path).write_text(f"{seconds} {megabytes} {os.waitstatus_to_exitcode(status)}")
