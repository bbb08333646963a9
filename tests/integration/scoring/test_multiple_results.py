import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

import doxa
from doxa_core.domain.question_bank import BankInfo
from doxa_core.domain.study import StudyPrices
from doxa_core.errors import InputError
from doxa_scoring.analyses.comparison import compare_runs
from doxa_scoring.evaluation.metric_table import MetricTable
from doxa_scoring.evaluation.score_changes import estimate_score_changes
from doxa_scoring.formats.synthbench.writer import format_synthbench_json
from doxa_scoring.pipeline import score_responses
from doxa_scoring.schemas.result import UsageReport, Variant
from doxa_scoring.transforms.ensemble import build_ensemble, concatenate_results
from doxa_scoring.transforms.synthbench_convention import apply_synthbench_convention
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

QUESTIONS = make_questions(40)


def make_run(model, skill=0.5, seed=0, questions=QUESTIONS, **options):
    answers = sample_honest_answers(questions, seed, skill=skill)
    return make_response_set(
        questions, answers, model=f"local/{model}", id=f"{model}{seed}", **options
    )


class TestCompare:
    def test_pairing_detects_a_small_gain_despite_overlapping_intervals(self):
        answers = sample_honest_answers(QUESTIONS, skill=0)
        better = [
            0.95 * a + 0.05 * get_human_shares(q) for a, q in zip(answers, QUESTIONS, strict=True)
        ]
        actual = compare_runs(
            [
                make_response_set(QUESTIONS, answers),
                make_response_set(QUESTIONS, better, model="local/b"),
            ]
        )
        first, second = (element.summary for element in actual.runs)
        change = actual.differences[0].scores["ndam"]
        assert second.scores.ndam.low < first.scores.ndam.high
        assert change.value == pytest.approx(second.scores.ndam.value - first.scores.ndam.value)
        assert 0 < change.low < change.value < change.high
        assert actual.differences[0].index.value == pytest.approx(
            second.index.value - first.index.value
        )
        assert (actual.warnings, actual.replicates) == ([], [])

    def test_only_shared_questions_count_and_largest_changes_come_first(self):
        questions = [make_question(key, [0.7, 0.3]) for key in "abcde"]
        first = make_response_set(questions[:4], [[0.7, 0.3]] * 3 + [UNPARSED_DISTRIBUTION])
        second = make_response_set(
            questions, [[0.6, 0.4], [0.2, 0.8], [0.7, 0.3], [0, 1], [0, 1]], samples=30
        )
        actual = compare_runs([first, second])
        distance = (
            sum(jensenshannon([0.7, 0.3], [value, 1 - value], base=2) ** 2 for value in (0.6, 0.2))
            / 3
        )
        assert actual.questions == 3
        assert [element.key for element in actual.differences[0].moved] == ["b", "a"]
        (both,) = actual.concordance
        assert (both.jsd.value, both.first_to_humans, both.second_to_humans) == pytest.approx(
            (distance, 0, distance)
        )
        assert "sample sizes differ (100, 30)" in actual.warnings[0]

    def test_false_positive_rate_is_controlled_across_scores(self):
        questions, random = make_questions(12), np.random.default_rng(0)
        model_shares, significant_count = sample_honest_answers(questions), 0
        for _ in range(150):
            samples = (
                [random.multinomial(100, shares) / 100 for shares in model_shares] for _ in "ab"
            )
            tables = (
                MetricTable.from_responses(
                    make_response_set(questions, element), include_reference_scores=False
                )
                for element in samples
            )
            changes = estimate_score_changes(*tables).values()
            significant_count += any(
                (value.low or 0) > 0 or (value.high or 0) < 0 for value in changes
            )
        assert significant_count <= 9

    def test_runs_of_one_variant_are_replicates(self):
        response_sets = [make_run("a"), make_run("b"), make_run("a", seed=1)]
        (actual,) = compare_runs(response_sets).replicates
        scores = [score_responses(response_sets[index]).scores.sps.value for index in (0, 2)]
        assert (actual.runs, actual.sd) == ([0, 2], pytest.approx(np.std(scores, ddof=1)))

    def test_runs_with_no_reference_still_have_a_concordance(self):
        actual = compare_runs(
            [make_response_set([make_question("q", 2)], [shares]) for shares in ([1, 0], [0, 1])]
        )
        assert (actual.differences[0].scores, actual.concordance[0].jsd.value) == ({}, 1)

    @pytest.mark.parametrize(
        ("other", "message"),
        [
            (make_questions(40, dataset="ntia"), "share no question"),
            (make_questions(40, seed=1), "different human"),
        ],
    )
    def test_incompatible_results_are_rejected(self, other, message):
        with pytest.raises(InputError, match=message):
            compare_runs([make_run("a"), make_run("b", questions=other)])


class TestEnsemble:
    def test_shares_and_refusal_rates_are_weighted_means(self):
        questions = [make_question("q", [0.5, 0.3, 0.2], roles={2: "nonanswer"})]
        members = [
            make_distribution([1, 0, 0], declined=0.4),
            make_distribution([0, 0.5, 0.5], n=25),
        ]
        (actual,) = score_responses(
            build_ensemble([make_response_set(questions, [element]) for element in members], [3, 1])
        ).questions
        assert actual.shares == pytest.approx((0.75, 0.125, 0.125))
        assert actual.refusal_rate == pytest.approx(0.75 * 0.4 + 0.25 * 0.5)
        assert actual.n == pytest.approx(1 / (0.75**2 / 100 + 0.25**2 / 25))

    def test_member_without_answers_is_not_imputed(self):
        members = [
            make_distribution([0.9, 0.1]),
            make_distribution(None, declined=1),
            UNPARSED_DISTRIBUTION,
        ]
        result = score_responses(
            build_ensemble(
                [make_response_set([make_question("q", 2)], [element]) for element in members]
            )
        )
        assert (result.questions[0].shares, result.questions[0].refusal_rate) == ((0.9, 0.1), 0.5)
        assert "invalid member: run-local/model" in result.validity.reasons[0]

    @pytest.mark.parametrize(
        ("cost", "estimated", "expected"),
        [(2, False, (3, False)), (2, True, (3, True)), (None, False, (None, False))],
    )
    def test_cost_is_the_sum_over_members(self, cost, estimated, expected):
        usages = UsageReport(cost_usd=1), UsageReport(cost_usd=cost, is_cost_estimated=estimated)
        usage = build_ensemble([make_run("a", usage=element) for element in usages]).usage
        assert (usage.cost_usd, usage.is_cost_estimated) == expected

    @pytest.mark.parametrize("weights", ["1", "1,0", "1,-1", "1,nan", "1,inf", "a,b"])
    def test_invalid_weights_are_rejected(self, cli, tmp_path, weights):
        file = write_result(tmp_path / "a.json", make_run("a", questions=QUESTIONS[:2]))
        completed = cli("blend", file, file, "--weights", weights)
        assert (completed.status, "weights" in completed.err) == (2, True)

    def test_a_blend_can_be_saved_and_compared(self, cli, tmp_path):
        files = [
            write_result(tmp_path / f"{value}.json", make_run("a", seed=value)) for value in (0, 1)
        ]
        assert "ensemble of" in cli("blend", *files, "-o", tmp_path / "both.json").out
        assert doxa.compare(files[0], tmp_path / "both.json").differences[0].scores["ndam"].low > 0
        assert doxa.compare(files[0], doxa.blend(*files)).differences[0].scores["ndam"].low > 0


class TestConcatenation:
    OTHER = make_questions(10, seed=3, dataset="ntia")

    def test_datasets_count_equally(self):
        response_sets = [make_run("a"), make_run("a", 0.1, questions=self.OTHER)]
        index = score_responses(concatenate_results(response_sets)).index
        assert list(index.datasets) == ["gss", "ntia"]
        assert index.value == pytest.approx(
            np.mean([score_responses(element).index.value for element in response_sets])
        )

    def test_variants_are_never_pooled_and_a_dataset_counts_once(self):
        with pytest.raises(InputError, match="differ in samples"):
            concatenate_results([make_run("a"), make_run("a", questions=self.OTHER, samples=30)])
        with pytest.raises(InputError, match="More than one of these covers 'gss'"):
            concatenate_results([make_run("a"), make_run("a", seed=1)])


class TestLeaderboard:
    @pytest.fixture
    def rank(self, cli, tmp_path):
        (directory := tmp_path / "results").mkdir()

        def rank_responses(response_sets, *options):
            for name, response_set in response_sets.items():
                write_result(directory / f"{name}.json", response_set)
            table = cli("leaderboard", directory, "-o", directory / "leaderboard.json", *options)
            assert table.status == 0
            assert max(map(len, table.out.splitlines())) <= 80
            return json.loads((directory / "leaderboard.json").read_text())

        return rank_responses

    def test_variants_are_ranked_separately_and_exclusions_are_listed(self, rank):
        warm = Variant(id="warm", temperature=1.5)
        actual = rank(
            {
                "a": make_run("weak", 0),
                "b": make_run("good", 0.6),
                "c": make_run("good", 0.6, seed=1),
                "d": make_run("good", 0.3, variant=warm),
                "copy": make_run("weak", 0),
                "flat": make_response_set(
                    QUESTIONS,
                    [[1 / len(value.options)] * len(value.options) for value in QUESTIONS],
                ),
                "key": make_response_set(
                    QUESTIONS, [*map(get_human_shares, QUESTIONS)], model="local/cheat"
                ),
                "mock": make_run("mock", seed=5, simulated=True),
                "part": make_run("part", seed=6, incomplete=True),
                "torn": "{}",
            }
        )
        (board,) = actual["boards"]
        entries = [
            (value["rank"], value["variant"]["id"], len(value["runs"]))
            for value in board["entries"]
        ]
        assert entries == [(1, "local/good", 2), (2, "warm", 1), (3, "local/weak", 1)]
        replicates = [
            score_responses(make_run("good", 0.6, seed)).scores.sps.value for seed in (0, 1)
        ]
        assert board["entries"][0]["scores"]["sps"]["value"] == pytest.approx(np.mean(replicates))
        assert board["entries"][0]["replicate_sd"] == pytest.approx(np.std(replicates, ddof=1))
        expected = (
            "duplicates",
            "Silent",
            "Held for review",
            "simulated",
            "incomplete",
            "Rejected",
        )
        for element, word in zip(actual["excluded"], expected, strict=True):
            assert word in element["reasons"][0]

    def test_pilot_is_excluded_and_changes_no_entry(self, rank):
        response_sets = {"good": make_run("good", 0.6), "weak": make_run("weak", 0.3)}
        expected = rank(response_sets)["boards"]
        pilot = make_run("pilot", questions=QUESTIONS[:10], name="first try")
        unrelated = make_run("stranger", questions=[make_question("zz", [0.7, 0.3])])

        leaderboard = rank({"a_pilot": pilot, "a_second_pilot": pilot, "stranger": unrelated})

        assert leaderboard["boards"] == expected
        _, pilot, unrelated = leaderboard["excluded"]
        assert (Path(pilot["source"]).name, pilot["name"]) == ("a_pilot.json", "first try")
        assert pilot["reasons"] == ["It covers 10 of the 40 questions of the gss board."]
        assert "covers 0 of the 40" in unrelated["reasons"][0]

    def test_unparsed_question_is_dropped_only_from_its_own_entry(self, rank):
        partly_unparsed = make_response_set(
            QUESTIONS, [UNPARSED_DISTRIBUTION, *sample_honest_answers(QUESTIONS, skill=0)[1:]]
        )
        (board,) = rank({"a": make_run("whole"), "b": partly_unparsed})["boards"]
        assert board["questions"] == 40
        assert [entry["scores"]["sps"]["questions"] for entry in board["entries"]] == [40, 39]

    def test_a_missing_refusal_rate_is_unknown(self, rank):
        def export_run(name, seed, *removed_keys):
            questions = make_questions(40, refusal_rate=0.1)
            data = json.loads(
                format_synthbench_json(
                    score_responses(
                        apply_synthbench_convention(make_run(name, 0.5, seed, questions))
                    )
                )
            )
            for row, key in product(data["per_question"], removed_keys):
                del row[key]
            return json.dumps(data | {"scores": {}})

        actual = rank(
            {
                "a": export_run("half", 0, "human_refusal_rate"),
                "b": export_run("whole", 1),
                "c": export_run("none", 2, "human_refusal_rate", "model_refusal_rate"),
            }
        )

        p_refuse = [
            value["scores"]["p_refuse"]["value"] for value in actual["boards"][0]["entries"]
        ]
        assert p_refuse == pytest.approx([0.9, 0.9])
        (excluded,) = actual["excluded"]
        assert (excluded["model"], "no refusal rates" in excluded["reasons"][0]) == (
            "local/none",
            True,
        )

    @pytest.mark.parametrize("command", ["leaderboard", "compare", "blend"])
    def test_an_error_names_the_files(self, cli, tmp_path, command):
        first_file = write_result(tmp_path / "ours.json", make_run("a"))
        second_file = write_result(
            tmp_path / "theirs.json", make_run("b", questions=make_questions(40, seed=1))
        )
        assert (
            f"{first_file} and {second_file} give different human answers"
            in cli(command, first_file, second_file).err
        )

    def test_the_overall_board_takes_variants_that_have_every_dataset(self, rank):
        other = make_questions(10, seed=3, dataset="ntia")
        actual = rank(
            {
                "a": make_run("all"),
                "b": make_run("all", questions=other),
                "c": make_run("one", seed=1),
            }
        )
        overall, gss, ntia = actual["boards"]
        assert [len(element["entries"]) for element in actual["boards"]] == [1, 2, 1]
        parts = [
            value
            for board in (gss, ntia)
            for value in board["entries"]
            if value["model"] == "local/all"
        ]
        expected = np.mean([element["index"]["value"] for element in parts])
        assert overall["entries"][0]["index"]["value"] == pytest.approx(expected)

    def test_one_synthbench_file_sets_the_convention_for_all(self, rank, tmp_path):
        refusing = make_response_set(
            QUESTIONS, [make_distribution(None, declined=1), *sample_honest_answers(QUESTIONS)[1:]]
        )
        second_file = format_synthbench_json(
            score_responses(apply_synthbench_convention(make_run("b", seed=1)))
        )
        actual = rank({"a": refusing, "b": second_file}, "--bank", write_bank(tmp_path, QUESTIONS))
        assert actual["convention"] == "synthbench"
        entries = actual["boards"][0]["entries"]
        assert [entry["scores"]["p_dist"]["questions"] for entry in entries] == [40, 40]

    def test_entry_has_a_holdout_status(self, rank, tmp_path):
        questions = make_questions(140)
        actual = rank(
            {"a": make_run("a", questions=questions)}, "--bank", write_bank(tmp_path, questions)
        )
        assert actual["boards"][0]["entries"][0]["holdout"] == "verified"

    def test_cost_is_repriced_and_release_reason_is_published(self, rank):
        prices = StudyPrices(input=1, output=4)
        usage = UsageReport(
            calls=4000, input_tokens=400_000, output_tokens=0, cost_usd=0.01, study_prices=prices
        )
        key = make_response_set(
            QUESTIONS, [*map(get_human_shares, QUESTIONS)], id="key", usage=usage
        )
        (entry,) = rank({"key": key}, "--release", "key=Checked twice")["boards"][0]["entries"]
        assert (entry["cost_usd"], entry["cost_per_100q"]) == pytest.approx((0.4, 1))
        assert entry["prices"]["tiers"][0]["input"] == 1
        assert entry["release_reasons"] == ["Checked twice"]

    def test_a_public_board_has_no_metric_from_a_citation_only_bank(self, rank):
        response_sets = {"a": make_run("a", info=BankInfo(redistribution="citation_only"))}
        assert rank(response_sets)["boards"]
        assert not rank(response_sets, "--public")["boards"]
