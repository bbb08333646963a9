"""Display of a run's progress on standard error: a bar on a terminal, else periodic lines."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TextColumn

lazy from doxa_core.storage.repositories.progress import RunProgress

_RATE_WINDOW_SECONDS = 20
_LOG_INTERVAL_SECONDS = 10


@contextmanager
def show_progress(*, is_enabled: bool = True) -> Iterator[Callable[[RunProgress], None]]:
    """Yield a callback that updates the display."""
    console = Console(stderr=True, quiet=not is_enabled, highlight=False)
    is_live = is_enabled and (console.is_terminal or console.is_jupyter)
    bar = Progress(BarColumn(bar_width=None), TextColumn("{task.description}"), expand=True)
    # Keep the cursor on an empty line, where the echo of a Ctrl-C cannot wrap.
    live = Live(Group(bar, ""), console=console, transient=True, auto_refresh=False)
    task_id = bar.add_task("", total=None)
    history: deque[tuple[float, int]] = deque()
    last_log_time = time.monotonic()

    def update_display(progress: RunProgress) -> None:
        nonlocal last_log_time
        now, stored_count = time.monotonic(), progress.run.stored_sample_count
        history.append((now, stored_count))
        while now - history[0][0] > _RATE_WINDOW_SECONDS:
            history.popleft()
        start_time, start_count = history[0]
        rate = (stored_count - start_count) / (now - start_time) if now > start_time else 0
        line = _format_progress(progress, rate)
        if is_live:
            planned_count = progress.run.planned_sample_count
            bar.update(task_id, description=line, completed=stored_count, total=planned_count)
            live.refresh()
        elif now - last_log_time >= _LOG_INTERVAL_SECONDS:
            console.print(line)
            last_log_time = now

    with live if is_live else nullcontext():
        yield update_display


def _format_progress(progress: RunProgress, samples_per_second: float) -> str:
    stored_count = progress.run.stored_sample_count
    planned_count = progress.run.planned_sample_count
    remaining_time = (
        timedelta(seconds=round((planned_count - stored_count) / samples_per_second))
        if samples_per_second
        else "?"
    )
    precision = 0 if samples_per_second >= 10 else 1
    return (
        f"{stored_count:,}/{planned_count:,} · {samples_per_second:,.{precision}f}/s"
        f" · {remaining_time} left · spend {progress.spend_text}"
    )
