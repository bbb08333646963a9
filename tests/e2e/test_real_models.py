"""A subset of the example study, run on real local model servers."""

import csv
from contextlib import ExitStack

import pytest

from testkit import models
from testkit.paths import GSS_EXAMPLE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

QUESTIONS = {"cappun", "happy", "natenvir"}


def copy_rows(name, directory, select_rows):
    with (GSS_EXAMPLE / name).open(encoding="utf-8-sig", newline="") as source:
        header, *rows = csv.reader(source)
    with (directory / name).open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy).writerows([header, *select_rows(rows)])


@pytest.mark.parametrize(
    ("server", "provider", "supports_n"),
    [(models.serve_ollama, "ollama", False), (models.serve_llama_cpp, "local", True)],
    ids=["Ollama", "llama.cpp"],
)
def test_the_example_runs_on_a_real_server(
    require_program, cli, inspector, tmp_path, server, provider, supports_n
):
    copy_rows("bank.csv", tmp_path, lambda rows: [row for row in rows if row[0] in QUESTIONS])
    copy_rows("personas.csv", tmp_path, lambda rows: rows[:2])
    study = tmp_path / "study.toml"

    with ExitStack() as stack:
        url = require_program(lambda: stack.enter_context(server(tmp_path)))
        study.write_text(
            'bank = "bank.csv"\nsamples = 8\n[panel]\nfile = "personas.csv"\n'
            f'[model]\nname = "{provider}/{models.MODEL}"\nbase_url = "{url}"\n'
            "max_output_tokens = 24\n"
        )
        result = cli("run", study, "--json").json

    assert (result["run"]["status"], result["run"]["simulated"]) == ("complete", False)
    assert result["samples"]["done"] == 48
    # Samples are unseeded, and on Ollama only about a quarter of them are answers.
    assert result["samples"]["answer"] > 0
    assert (result["usage"]["calls"] < 48) == supports_n
    assert result["usage"]["input_tokens"] > 50 * result["usage"]["calls"]
    assert result["usage"]["cost_usd"] is None
    assert result["samples"]["excluded"] == {}
    inspector.assert_consistent()
