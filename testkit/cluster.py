"""A scheduler and Celery workers, as separate processes."""

from testkit.processes import DOXA, Process, wait_until


class Cluster:
    def __init__(self, directory, database_url, broker_url, workers=2, env=None):
        self.env = {"DOXA_DATABASE_URL": database_url, "DOXA_BROKER_URL": broker_url, **(env or {})}
        self.scheduler = Process([*DOXA, "scheduler"], directory / "scheduler.log", self.env)
        self.workers = [
            Process([*DOXA, "worker"], directory / f"worker-{number}.log", self.env)
            for number in range(workers)
        ]

    def __enter__(self):
        try:
            wait_until(lambda: all(" ready." in process.output for process in self.processes))
        except TimeoutError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()

    @property
    def processes(self):
        return [self.scheduler, *self.workers]
