"""An API key is sent only to its own provider, and is never stored or logged."""

from base64 import b64encode
from pathlib import Path

import pytest
from sqlmodel import SQLModel

import doxa
from doxa_core.broker import QUEUE_NAME
from testkit.processes import reserve_port

API_KEY = "sk-canary-4f9a1c7e5b2d8036"
PASSWORD = "pw-canary-77c1"
MODELS = {"OPENAI": "openai/gpt-5.4-mini", "ANTHROPIC": "anthropic/claude-haiku-4-5"}


@pytest.mark.parametrize("provider", MODELS)
def test_a_key_is_sent_to_the_base_url_from_the_environment(
    simulator, study, monkeypatch, provider
):
    monkeypatch.setenv(f"{provider}_API_KEY", API_KEY)
    monkeypatch.setenv(f"{provider}_BASE_URL", simulator.url)
    simulator.configure(error={"status": 401, "message": "<{key}>"})

    reason = doxa.run(study(name=MODELS[provider])).run.reason

    assert "[secret]>" in reason


@pytest.mark.parametrize("provider", MODELS)
def test_no_key_is_sent_to_a_base_url_from_the_study(simulator, study, monkeypatch, provider):
    monkeypatch.setenv(f"{provider}_API_KEY", API_KEY)
    simulator.configure(error={"status": 401, "message": "<{key}>"})

    assert "<>" in doxa.run(study(name=MODELS[provider], base_url=simulator.url)).run.reason


def test_a_pair_of_variables_defines_a_provider(simulator, study, monkeypatch):
    monkeypatch.setenv("MY_HOST_BASE_URL", f"{simulator.url}/v1/")
    monkeypatch.setenv("MY_HOST_API_KEY", API_KEY)
    result = doxa.run(study(name="my-host/some/model"))
    assert (result.run.status, result.usage.cost_usd) == ("complete", None)


def test_a_missing_key_is_reported_before_a_run_is_created(cli, inspector, study):
    rejected = cli("run", study(name=MODELS["OPENAI"]))
    assert (rejected.status, inspector.status) == (2, None)
    assert "study.toml, model.name: openai needs a key. Set OPENAI_API_KEY." in rejected.err


def test_a_run_is_not_resumed_with_the_key_of_another_base_url(cli, simulator, study, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", simulator.url)
    simulator.configure(error={"status": 402})
    cli("run", study(name=MODELS["OPENAI"]))
    monkeypatch.setenv("OPENAI_BASE_URL", f"{simulator.url}/other")

    rejected = cli("resume", "pilot")

    assert rejected.status == 2
    assert "Set OPENAI_BASE_URL to the run's base URL" in rejected.err


def test_an_echoed_key_appears_in_no_output_or_storage(
    simulator, cluster, redis, inspector, cli, study, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", simulator.url.replace("//", f"//user:{PASSWORD}@"))
    path, outputs = study(name=MODELS["OPENAI"], questions=1), []
    echo = f"You sent {{key}}, {API_KEY} and {PASSWORD}."
    # Redis appends every write to a file, so this sees even values that last only a moment.
    redis.client.config_set("appendonly", "yes")
    services = cluster(workers=1)

    for status in (500, 400, 401):
        simulator.configure(error={"status": status, "message": echo})
        outputs += cli("run", path, "--json")[1:]
    simulator.configure(reply=f"A. Your key is {API_KEY}")
    outputs += cli("run", path, "--allow-unreadable")[1:]
    outputs += cli("status", "--json")[1:]
    for export_format in ("csv", "jsonl"):
        cli(
            "export",
            "pilot",
            "--format",
            export_format,
            "-o",
            tmp_path / f"samples.{export_format}",
        )
        outputs.append((tmp_path / f"samples.{export_format}").read_text())
    outputs += [process.output for process in services.processes]
    for table in SQLModel.metadata.tables:
        outputs += [repr(tuple(row)) for row in inspector.fetch_rows(f"SELECT * FROM {table}")]
    redis_directory = Path(redis.client.config_get("dir")["dir"])
    redis_log = "".join(file.read_text("latin-1") for file in redis_directory.rglob("*.aof"))

    assert QUEUE_NAME in redis_log
    all_output = "".join([*outputs, redis_log])
    assert "You sent" in all_output
    assert "Your key is [secret]" in all_output
    assert API_KEY not in all_output
    assert PASSWORD not in all_output
    assert b64encode(f"user:{PASSWORD}".encode()).decode() not in all_output


def test_a_database_error_omits_the_password(cli, monkeypatch):
    monkeypatch.setenv(
        "DOXA_DATABASE_URL", f"postgresql://me:{PASSWORD}@127.0.0.1:{reserve_port()}/x"
    )
    failed = cli("status")
    assert failed.status == 1
    assert "postgresql" in failed.err
    assert PASSWORD not in failed.err
