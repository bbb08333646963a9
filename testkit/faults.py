"""Injects seeded faults into the runs of two overlapping studies.

Celery workers and in-process drivers share each run. The suite only restarts killed processes and
frees the disk. It never resumes or repairs a run.
"""

import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from doxa_core.broker import EXECUTE_RUN_TASK, create_celery_app
from doxa_core.domain.billing.prices import Spend
from doxa_core.errors import DatabaseError
from doxa_core.settings import Settings
from doxa_core.storage.repositories.progress import read_progress
from doxa_core.storage.repositories.runs import list_runs
from testkit.cluster import Cluster
from testkit.database_inspector import DatabaseInspector
from testkit.processes import DOXA, Process, wait_until
from testkit.servers import PostgreSQL, Redis
from testkit.simulator import start_simulator_process
from testkit.studies import PRICES, replace_text, write_study

LEASE_SECONDS = 2
CONCURRENCY = 32
EXECUTOR_COUNT = 6
"""Two workers and a driver on each run."""
OUTPUT_CAP = 64
# Never reached. It enables budget reservations and crash charges without stopping the run.
BUDGET_USD = 10_000


@contextmanager
def mount_small_disk():
    """Yield a directory on a 300 MB tmpfs, or None if this user cannot mount one."""
    with tempfile.TemporaryDirectory(prefix="doxa-disk-") as name:
        mount = ["mount", "-t", "tmpfs", "-o", "size=300m,mode=755", "none", name]
        if subprocess.run(mount, capture_output=True).returncode:
            yield None
            return
        try:
            yield Path(name)
        finally:
            subprocess.run(["umount", "--lazy", name], check=True)


class FaultSuite:
    def __init__(self, directory, *, samples, seed):
        self._directory, self._sample_count = directory, samples
        self._random = random.Random(seed)
        self._stack = ExitStack()
        self._baseline_config = {}
        self.injected_counts = Counter()

    def __enter__(self):
        with ExitStack() as stack:
            self._disk = stack.enter_context(mount_small_disk())
            self._postgresql = stack.enter_context(PostgreSQL(data_parent_directory=self._disk))
            self._redis = stack.enter_context(Redis())
            self.simulator = stack.enter_context(start_simulator_process())
            self.inspector = DatabaseInspector(self._postgresql.create_database())
            stack.enter_context(self.inspector.database)
            self._env = {
                "DOXA_DATABASE_URL": self.inspector.url,
                "DOXA_LEASE_SECONDS": str(LEASE_SECONDS),
                "DOXA_BACKOFF_SECONDS": "0.05",
                "SIMULATED_BASE_URL": self.simulator.url,
            }
            cluster = Cluster(self._directory, self.inspector.url, self._redis.url, env=self._env)
            self._cluster = stack.enter_context(cluster)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @property
    def injectors(self):
        kinds = {
            "kill a worker": lambda: self._kill_and_restart(
                self._random.choice(self._cluster.workers)
            ),
            "kill the scheduler": lambda: self._kill_and_restart(self._cluster.scheduler),
            "kill the in-process run": lambda: self._kill_and_restart(
                self._random.choice(self._drivers)
            ),
            "freeze a worker": self._freeze_worker,
            "flush Redis": self._redis.client.flushall,
            "restart Redis": lambda: self._restart_service(self._redis.stop, self._redis.start),
            "crash PostgreSQL": lambda: self._restart_service(
                self._postgresql.crash, self._postgresql.start
            ),
            "duplicate messages": self._duplicate_messages,
            "30% 5xx": lambda: self._inject_provider_faults(error=0.3),
            "hangs": lambda: self._inject_provider_faults(hang=0.05),
            "resets": lambda: self._inject_provider_faults(reset=0.1),
            "cut-off bodies": lambda: self._inject_provider_faults(cut=0.1),
            "oversized bodies": lambda: self._inject_provider_faults(oversized=0.01),
            "HTML for JSON": lambda: self._inject_provider_faults(html=0.1),
            "billed gateway timeouts": lambda: self._inject_provider_faults(gateway_timeout=0.1),
            "event streams for JSON": lambda: self._inject_provider_faults(event_stream=0.1),
            "reasoning past the output cap": self._ignore_output_cap,
        }
        return kinds | ({"fill the disk": self._fill_disk} if self._disk else {})

    def run_with_faults(self, fault_count):
        """Inject `fault_count` faults, about as many of each kind, and wait for the runs to end."""
        self._start_runs(fault_count)
        schedule = [*self.injectors] * fault_count
        schedule = self._random.sample(schedule[:fault_count], fault_count)
        for number, kind in enumerate(schedule):
            self._adjust_latency(number / fault_count)
            statuses = self.read_statuses()
            assert "running" in statuses <= {"running", "complete"}, (number, statuses)
            self.injectors[kind]()
            self.injected_counts[kind] += 1
            time.sleep(self._random.uniform(0, 0.6))
        self.simulator.configure()
        wait_until(
            lambda: "running" not in self.read_statuses(), timeout_seconds=300, poll_seconds=0.2
        )

    def _start_runs(self, fault_count):
        # Sets a latency that leaves about two seconds of sampling between faults.
        per_second = self._sample_count / (2 * fault_count)
        self._steady_latency = EXECUTOR_COUNT * CONCURRENCY / per_second
        self.simulator.configure(latency=self._steady_latency)
        self._drivers = []
        # The studies have 3 of their 4 personas in common, so they need 5 personas' samples.
        for name, last_persona in (("first", 3), ("second", 4)):
            study = write_study(
                self._directory / name,
                title=name,
                questions=self._sample_count // 100,
                personas=4,
                samples=20,
                choices_per_request=1,
                concurrency=CONCURRENCY,
                timeout=3,
                max_output_tokens=OUTPUT_CAP,
                prices=PRICES,
                budget_usd=BUDGET_USD,
            )
            replace_text(study.with_name("personas.csv"), "number 3", f"number {last_persona}")
            env = self._env | {"DOXA_BROKER_URL": ""}
            self._drivers.append(Process([*DOXA, "run", study], study.with_name("run.log"), env))
            self._stack.callback(self._drivers[-1].kill)
        wait_until(lambda: self.inspector.fetch_value("SELECT count(last_sample_at) FROM run") == 2)

    def _adjust_latency(self, injected_fraction):
        """Raise the provider's latency if the run might end before the last fault."""
        with suppress(DatabaseError):
            is_ahead = self.requested_sample_count > self._sample_count * injected_fraction * 0.9
            self._baseline_config = {"latency": self._steady_latency * (3 if is_ahead else 0.7)}
        self.simulator.configure(**self._baseline_config)

    @property
    def requested_sample_count(self):
        reused_count = self.inspector.fetch_value("SELECT sum(reused_sample_count) FROM run")
        return self.inspector.stored_sample_count - int(reused_count)

    def read_statuses(self):
        with suppress(DatabaseError):
            return {status for (status,) in self.inspector.fetch_rows("SELECT status FROM run")}
        return {"running"}

    def _kill_and_restart(self, process):
        self._restart_service(process.kill, process.start)

    def _restart_service(self, stop, start):
        stop()
        time.sleep(self._random.uniform(0, 1))
        start()

    def _freeze_worker(self):
        worker = self._random.choice(self._cluster.workers)
        worker.send_signal(signal.SIGSTOP)
        time.sleep(LEASE_SECONDS + 1)
        worker.send_signal(signal.SIGCONT)

    def _duplicate_messages(self):
        run = self.inspector.fetch_value("SELECT public_id FROM run")
        with create_celery_app(Settings(broker_url=self._redis.url)) as app:
            for _ in range(50):
                app.send_task(EXECUTE_RUN_TASK, [run])

    def _inject_provider_faults(self, **faults):
        self.simulator.configure(
            **self._baseline_config, faults=faults, lost_responses_fill_cap=True
        )
        time.sleep(1)

    def _ignore_output_cap(self):
        self.simulator.configure(
            **self._baseline_config, reasoning_tokens=2 * OUTPUT_CAP, reasoning_ignores_cap=True
        )
        time.sleep(1)

    def read_spend(self):
        """Return the sum of both runs' spend."""
        with self.inspector.database.read() as transaction:
            spends = [read_progress(transaction, run).spend for run in list_runs(transaction)]
        return Spend(*map(sum, zip(*spends, strict=True)))

    def _fill_disk(self):
        filler = self._disk / "filler"
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                os.write(file.fileno(), bytes(1 << 20))
        time.sleep(1.5)
        filler.unlink()
        # PostgreSQL may have shut down on the full disk.
        self._postgresql.start()
