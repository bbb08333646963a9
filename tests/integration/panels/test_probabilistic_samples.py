"""Logprobs and verbalized samples are distributions, and are not scored as single choices."""

import csv
import json

import pyarrow.parquet as pq
import pytest

import doxa

for_probabilistic_elicitations = pytest.mark.parametrize("elicitation", ["logprobs", "verbalized"])


@for_probabilistic_elicitations
def test_one_exact_sample_has_no_noise_floor_interval_or_low_sample_flag(
    injected_study, elicitation
):
    result = doxa.run(injected_study(samples=1, top={"elicitation": elicitation}))

    assert result.scores.ndam.value == pytest.approx(1)
    assert (result.anchors.noise_floor, result.convergence) == (None, [])
    assert {
        (scored.low, scored.high, scored.interval, scored.thin) for scored in result.questions
    } == {(None, None, None, False)}
    random, uniform = (result.anchors.baselines[name] for name in ("random", "uniform"))
    assert random.sps == pytest.approx(uniform.sps), "the Index's zero is not one random choice"


def test_a_synthbench_file_of_logprobs_keeps_its_baseline(cli, injected_study, tmp_path):
    result = doxa.run(injected_study(samples=1, top={"elicitation": "logprobs"}))
    cli("export", "pilot", "--format", "synthbench", "-o", file := tmp_path / "out.json")
    imported, original = (
        scored.anchors.baselines["random"].sps for scored in (doxa.score(str(file)), result)
    )
    assert imported == pytest.approx(original, abs=1e-3)


def test_only_logprobs_have_mass_off_the_options(cli, injected_study):
    assert doxa.run(injected_study(samples=1)).off_options is None
    output = cli("run", injected_study(samples=2, personas=3, top={"elicitation": "logprobs"})).out
    assert "off the options: mean 3.0%, at most 3.0%" in output


def test_a_groups_one_distribution_is_enough_to_score_it(injected_study):
    lean = {"when": "Sex: female", "option": "Love it", "points": 31}
    top = {"elicitation": "logprobs", "panel": {"groups": ["sex"]}}
    path = injected_study(samples=1, top=top, simulator_config={"leans": [lean]})
    path.with_name("bank.csv").write_text(
        "question,text,group,option,share\n"
        "q,Well?,,Love it,.38\nq,,,It is fine,.32\nq,,,Hate it,.3\n"
        "q,,sex=female,Love it,.69\nq,,sex=female,It is fine,.16\nq,,sex=female,Hate it,.15\n"
    )
    (group,) = doxa.run(path).subgroups.groups
    assert (group.scores.ndam.value, group.noise_floor) == (pytest.approx(1), None)
    assert group.conditioning_gain > 0.05


def test_exports_carry_each_samples_shares_and_the_order_shown(cli, injected_study, tmp_path):
    top = {"elicitation": "logprobs", "option_order": "rotate"}
    doxa.run(injected_study(questions=1, samples=3, top=top))
    for kind in ("csv", "jsonl", "parquet"):
        cli("export", "pilot", "-o", tmp_path / f"samples.{kind}")

    rows = list(map(json.loads, (tmp_path / "samples.jsonl").read_text().splitlines()))

    assert sorted(row["order_shown"] for row in rows) == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    for row in rows:
        assert row["shares"] == pytest.approx([0.97 * share for share in (0.38, 0.32, 0.3)])
    assert pq.read_table(tmp_path / "samples.parquet").to_pylist() == rows
    table = csv.DictReader((tmp_path / "samples.csv").read_text("utf-8-sig").splitlines())
    assert [json.loads(row["shares"]) for row in table] == [row["shares"] for row in rows]


def test_the_variant_names_its_reasoning_effort(injected_study):
    assert (
        doxa.run(injected_study(samples=1, reasoning_effort="low")).run.variant.reasoning_effort
        == "low"
    )
