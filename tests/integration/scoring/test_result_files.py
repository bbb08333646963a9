import copy
import io
import json
import os
import subprocess

import numpy as np
import pytest
from rich.console import Console

import doxa
from doxa_core.domain.billing.usage import Tokens
from doxa_core.errors import InputError
from doxa_core.providers.pricing import find_prices
from doxa_scoring.formats import loader
from doxa_scoring.pipeline import score_responses
from doxa_scoring.presentation.terminal.result import print_result
from testkit.scoring_factories import (
    UNPARSED_DISTRIBUTION,
    get_human_shares,
    make_distribution,
    make_question,
    make_questions,
    make_response_set,
    sample_honest_answers,
    write_bank,
    write_result,
)

QUESTIONS = make_questions(6)
OLD_FILE = {
    "benchmark": "synthbench",
    "version": "0.1.0",
    "config": {"dataset": "gss", "provider": "raw-openai/gpt-4o-mini", "samples_per_question": 10},
    "aggregate": {"mean_jsd": 0.033151, "composite_parity": 0.870355, "n_questions": 1},
    "scores": {"sps": 0.870355},
    "per_question": [
        {
            "key": "q",
            "human_distribution": {"a": 0.35, "b": 0.4, "c": 0.2, "d": 0.05},
            "model_distribution": {"d": 0.1, "c": 0.1, "b": 0.3, "a": 0.5},
            "jsd": 0.033151,
            "kendall_tau": 0.547723,
        }
    ],
}


def make_field_setter(field, value):
    def set_field(data):
        *path, last = (int(step) if step.isdigit() else step for step in field.split("."))
        for step in path:
            data = data[step]
        if value is ...:
            del data[last]
        else:
            data[last] = value

    return set_field


@pytest.fixture
def write_file(tmp_path):
    def write(field=None, value=None, source=None):
        source = json.dumps(OLD_FILE) if source is None else source
        return write_result(
            tmp_path / "result.json", source, field and make_field_setter(field, value)
        )

    return write


def test_native_file_scores_like_its_run(write_file):
    response_set = make_response_set(QUESTIONS, sample_honest_answers(QUESTIONS))
    before, after = score_responses(response_set), doxa.score(write_file(source=response_set))
    assert after.scores.sps.model_dump() == pytest.approx(before.scores.sps.model_dump())
    assert after.index.value == pytest.approx(before.index.value, abs=1e-9)
    assert after.anchors.noise_floor.sps == pytest.approx(before.anchors.noise_floor.sps, abs=1e-9)


def test_old_file_with_a_two_part_sps_is_rescored_and_accepted(write_file, cli):
    result = doxa.score(write_file())
    assert result.scores.sps.value == pytest.approx(0.870355, abs=1e-6)
    assert (result.scores.p_refuse.value, result.questions[0].refusal_rate) == (None, None)
    assert result.anchors.baselines["uniform"].p_refuse is None
    assert "SPS is the mean of P_dist and P_rank" in " ".join(result.notes)
    assert cli("validate", write_file()).status == 0
    assert doxa.score(write_file(source=result.model_dump_json())).scores == result.scores


def test_a_file_whose_sps_does_not_follow_from_it_gets_a_note(write_file):
    assert "reports an SPS of 0.9900" in " ".join(doxa.score(write_file("scores.sps", 0.99)).notes)


@pytest.mark.parametrize("kind", ["doxa", "synthbench"])
def test_a_file_with_no_human_answers_is_neither_rescored_nor_accepted(write_file, cli, kind):
    unreferenced = make_response_set([make_question("q", 2)], [[0.4, 0.6]])
    row = {"key": "q", "model_distribution": {"a": 0.4, "b": 0.6}, "jsd": None, "kendall_tau": None}
    file = write_file(source=unreferenced) if kind == "doxa" else write_file("per_question.0", row)

    completed = cli("validate", file, "--json")

    (validation,) = completed.json["verdicts"]
    assert (completed.status, validation["status"], validation["validity"]) == (1, "rejected", None)
    assert "no human answers" in validation["findings"][0]["problem"]


def test_scores_that_cannot_be_checked_are_not_publishable(write_file, cli):
    result = doxa.score(file := write_file("per_question.0.human_distribution", ...))
    assert not result.validity.publishable
    assert result.notes[1].startswith("Not rescored")
    assert cli("score", file, "--public").status == 2


@pytest.mark.parametrize(
    ("option", "shares", "status"),
    [
        ("c", {}, "accepted"),
        (None, {}, "accepted"),
        ("z", {}, "rejected"),
        ("c", {"n_samples": 5}, "rejected"),
    ],
)
def test_a_raw_response_must_have_one_samples_share(write_file, cli, option, shares, status):
    response = {"key": "q", "raw_text": "C", "selected_option": option}
    data = OLD_FILE | {
        "raw_responses": [response],
        "per_question": [OLD_FILE["per_question"][0] | shares],
    }
    (validation,) = cli("validate", write_file(source=json.dumps(data)), "--json").json["verdicts"]
    assert validation["status"] == status
    assert all("raw_responses.0" in finding["problem"] for finding in validation["findings"])


def test_options_may_be_numbers_or_listed_twice(write_file):
    shares = {"1.0": 0.7, "2.0": 0.3}
    row = OLD_FILE["per_question"][0] | {"human_distribution": shares, "model_distribution": shares}
    result = doxa.score(write_file("per_question.0", row | {"options": [1.0, 2.0, 2.0]}))
    assert result.questions[0].options == ("1.0", "2.0")


def test_a_bank_may_list_the_options_in_another_order(write_file, tmp_path):
    bank = tmp_path / "mine.csv"
    bank.write_text("question,text,option,share\nq,Q?,d,.1\nq,,b,.3\nq,,a,.5\nq,,c,.1")
    assert doxa.score(write_file(), bank=bank).scores.ndam.value == pytest.approx(1)
    bank.write_text("question,text,option,share\nq,Q?,yes,.5\nq,,no,.5")
    with pytest.raises(InputError, match="question 'q': its options differ"):
        doxa.score(write_file(), bank=bank)


def test_a_file_stripped_of_its_references_needs_the_bank(write_file, tmp_path, cli):
    file, bank = write_file("per_question.0.human_distribution", ...), tmp_path / "gss.csv"
    bank.write_text("question,text,option,share\nq,Q?,a,.35\nq,,b,.4\nq,,c,.2\nq,,d,.05")
    assert doxa.score(file).scores is None
    assert cli("validate", file).status == 1
    assert cli("validate", file, "--bank", bank).status == 0


def test_export_follows_and_declares_the_synthbench_convention(write_file, cli):
    questions = [make_question(key, [0.6, 0.3, 0.1], roles={2: "nonanswer"}) for key in "abc"]
    answers = [
        make_distribution([0.2, 0.3, 0.5], declined=0.1),
        make_distribution(None, declined=1),
        UNPARSED_DISTRIBUTION,
    ]
    completed = cli(
        "export", write_file(source=make_response_set(questions, answers)), "--format", "synthbench"
    )
    first, refused, unparsed = completed.json["per_question"]
    assert (first["model_refusal_rate"], first["human_refusal_rate"]) == pytest.approx((0.1, 0.1))
    assert [*refused["model_distribution"].values()] == pytest.approx([1 / 3] * 3)
    assert (refused["model_refusal_rate"], unparsed["n_samples"]) == (1, 0)
    assert "uniform" in completed.err
    assert "uniform" in completed.json["doxa"]["convention"]


def test_synthbenchs_format_takes_one_dataset(write_file, cli):
    questions = make_questions(3) + make_questions(2, dataset="ntia")
    file = write_file(source=make_response_set(questions, sample_honest_answers(questions)))
    assert "one of: gss, ntia" in cli("export", file, "--format", "synthbench").err
    completed = cli("export", file, "--format", "synthbench", "--dataset", "ntia")
    assert completed.json["aggregate"]["n_questions"] == 2


class TestCostOfAnImportedResult:
    def compute_expected_cost(self, *tokens):
        return pytest.approx(find_prices("openai/gpt-4o-mini").compute_cost(Tokens(*tokens)))

    def test_cost_without_usage_is_estimated(self, write_file):
        usage = doxa.score(write_file()).usage
        assert (usage.cost_usd, usage.is_cost_estimated) == (
            self.compute_expected_cost(1240, 40),
            True,
        )
        assert usage.tokens_per_response is None

    @pytest.mark.parametrize(("calls", "estimated"), [(10, False), (5, True)])
    def test_token_counts_use_current_prices(self, write_file, calls, estimated):
        token_usage = {"input_tokens": 200 * calls, "output_tokens": 3 * calls, "call_count": calls}
        usage = doxa.score(write_file("aggregate.token_usage", token_usage)).usage
        assert (usage.cost_usd, usage.is_cost_estimated) == (
            self.compute_expected_cost(2000, 30),
            estimated,
        )
        assert usage.tokens_per_response == (None if estimated else 203)

    @pytest.mark.parametrize(("model", "cost"), [("ollama/llama3", None), ("random-baseline", 0)])
    def test_only_a_baseline_is_free(self, write_file, model, cost):
        assert doxa.score(write_file("config.provider", model)).usage.cost_usd == cost


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("benchmark", "other"),
        ("config.provider", ...),
        ("aggregate.n_questions", 2),
        ("per_question", []),
        ("per_question", {"q": 1}),
        ("per_question.0", "text"),
        ("per_question.0.key", 7),
        ("per_question.0.jsd", 1.5),
        ("per_question.0.n_samples", -1),
        ("per_question.0.model_distribution", ...),
        ("per_question.0.model_distribution", {"a": 0.5, "b": 0.2}),
        ("per_question.0.model_distribution.a", "0.5"),
        ("per_question.0.model_distribution.a", float("nan")),
        ("per_question.0.human_distribution.a", -0.35),
        ("per_question.0.options", "abcd"),
        ("questions.0.options", ["a", "a"]),
        ("questions.0.shares", [0.5, 0.2]),
        ("questions.0.shares", [0.5, 0.25, 0.25]),
        ("questions.0.shares", None),
        ("questions.0.declined", None),
        ("questions.0.human_shares.0", True),
        ("questions.0.n", float("inf")),
        ("questions.1.key", "q0"),
        ("run.status", "finished"),
        ("format", "doxa-result/2"),
    ],
)
def test_a_malformed_file_gets_a_message_that_names_the_field(write_file, cli, field, value):
    is_native = field.startswith(("questions", "run", "format"))
    file = write_file(
        field,
        value,
        make_response_set(QUESTIONS[:2], sample_honest_answers(QUESTIONS[:2]))
        if is_native
        else None,
    )
    completed = cli("score", file)
    assert (completed.status, completed.out) == (2, "")
    assert f"result.json, {field}: " in completed.err
    (validation,) = cli("validate", file, "--json").json["verdicts"]
    assert (validation["status"], validation["sps"], validation["findings"][0]["tier"]) == (
        "rejected",
        None,
        1,
    )


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", "[" * 5000, '{"format": "\\ud800"}', "\0"])
def test_other_content_is_not_a_result_file(tmp_path, text):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(InputError, match="is not a result file"):
        doxa.score(tmp_path / "file.json")


def test_file_over_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match="100 MB"):
        doxa.score(tmp_path / "large.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_windows_reads_the_same(write_file, encoding):
    expected = doxa.score(file := write_file())
    file.write_text(file.read_text(), encoding=encoding)
    assert doxa.score(file) == expected


def test_a_console_that_is_not_utf_8_still_gets_the_table(write_file):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_result(doxa.score(write_file()), Console(file=stream))
    assert b"0.870" in stream.buffer.getvalue()


def iter_field_paths(data, prefix=""):
    children = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    for name, child in children:
        yield f"{prefix}{name}"
        yield from iter_field_paths(child, f"{prefix}{name}.")


@pytest.mark.filterwarnings("error")
def test_fuzzed_fields_raise_only_input_errors(tmp_path):
    random, file = np.random.default_rng(0), tmp_path / "result.json"
    edge_values = [..., None, 0, -1, 1, 10**30, 1e-320, "", [], {}]
    native = json.loads(
        score_responses(
            make_response_set(QUESTIONS[:1], sample_honest_answers(QUESTIONS[:1]))
        ).model_dump_json()
    )
    native |= {"scores": None, "anchors": None, "index": None, "convergence": []}
    outcomes = set()
    for data in (OLD_FILE, native):
        for field in iter_field_paths(data):
            for index in random.choice(len(edge_values), 2):
                make_field_setter(field, edge_values[index])(changed := copy.deepcopy(data))
                file.write_text(json.dumps(changed))
                try:
                    score_responses(loader.read_result_file(file).response_set).model_dump_json()
                    outcomes.add("scored")
                except InputError:
                    outcomes.add("refused")
    assert outcomes == {"scored", "refused"}


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("SYNTHBENCH"), reason="SYNTHBENCH names no executable")
class TestWithSynthBench:
    QUESTIONS = make_questions(60)

    def run_synthbench(self, directory, *arguments, **env):
        command = [os.environ["SYNTHBENCH"], *map(str, arguments)]
        env = os.environ | {"HOME": str(directory)} | env
        completed = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        assert completed.returncode == 0, completed.stdout + completed.stderr
        return completed.stdout

    @pytest.mark.parametrize("public", [[], ["--public"]])
    def test_our_export_passes_its_validation(self, cli, simulator, tmp_path, public):
        write_bank(tmp_path, make_questions(60, refusal_rate=0.02, roles={2: "nonanswer"}))
        run = make_response_set(
            self.QUESTIONS, [UNPARSED_DISTRIBUTION, *sample_honest_answers(self.QUESTIONS)[1:]]
        )
        study = tmp_path / "study.toml"
        study.write_text('bank = "bank.csv"\n[model]\nname = "simulated/test"')
        name = write_result(tmp_path / "a.json", run) if public else doxa.run(study).run.id
        assert (
            cli(
                "export", name, "--format", "synthbench", "-o", tmp_path / "out.json", *public
            ).status
            == 0
        )
        assert "0 error(s)" in self.run_synthbench(tmp_path, "validate", "out.json", "--tier3")

    def test_its_file_rescores_to_its_own_sps(self, cli, simulator, tmp_path):
        rows = []
        for question in self.QUESTIONS:
            options = [
                *question.option_texts[:-1],
                "Refused" if len(question.options) == 5 else "Other",
            ]
            shares = dict(zip(options, get_human_shares(question), strict=True))
            rows.append(
                {
                    "key": question.key,
                    "text": question.text,
                    "options": options,
                    "human_distribution": shares,
                }
            )
        (tmp_path / "questions.json").write_text(json.dumps({"questions": rows}))
        run = (
            "run",
            "-p",
            "raw-openai",
            "-m",
            "test",
            "-d",
            "gss",
            "--data-dir",
            tmp_path,
            "-s",
            20,
        )
        base_url = os.environ["SIMULATED_BASE_URL"]
        printed = self.run_synthbench(
            tmp_path, *run, "--json-only", OPENAI_BASE_URL=base_url, OPENAI_API_KEY="none"
        )
        file = write_result(tmp_path / "theirs.json", printed[printed.index("{") :])
        reported_sps = json.loads(file.read_text())["scores"]["sps"]
        assert doxa.score(file).scores.sps.value == pytest.approx(reported_sps, abs=1e-4)
        assert cli("validate", file).status == 0
