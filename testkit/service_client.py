"""HTTP client for a started service, and a parser of its metrics."""

import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from testkit.processes import wait_until

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def create_client(process, announcement="It is at"):
    """Return a client for the URL that `process` logs after `announcement`."""
    port = wait_until(lambda: re.search(rf"{announcement} http://[\d.]+:(\d+)", process.output))[1]
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        trust_env=False,
        timeout=60,
        # The server closes an idle connection after 5 s, just when httpx would still use it.
        limits=httpx.Limits(keepalive_expiry=1),
    )


def sum_metric(exposition, name, **labels):
    values = [
        sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    assert values, f"no series for {name}"
    return sum(values)
