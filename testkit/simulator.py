"""Configures a simulated provider over HTTP, and reads its bill."""

import subprocess
from contextlib import contextmanager

import httpx

from doxa.simulator.config import Bill
from testkit.processes import DOXA
from testkit.studies import PRICES


class SimulatorClient:
    def __init__(self, url):
        self.url = url
        self._client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30)

    def configure(self, **config):
        """Replace the whole configuration, and return the cumulative bill at that time."""
        return Bill(**self._client.put("/behaviour", json=config).raise_for_status().json())

    @property
    def bill(self):
        return Bill(**self._client.get("/bill").json())

    @property
    def billed_usd(self):
        """The bill at PRICES."""
        bill = self.bill
        return (bill.input_tokens * PRICES["input"] + bill.output_tokens * PRICES["output"]) / 1e6


@contextmanager
def start_simulator_process(seed=1):
    command = [*DOXA, "simulator", "--seed", str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield SimulatorClient(process.stdout.readline().strip())
        finally:
            process.kill()
