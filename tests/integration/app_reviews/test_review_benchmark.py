import csv
import io
import json
from collections import Counter
from itertools import combinations, product
from statistics import fmean

import pytest

from doxa_core.errors import InputError
from doxa_core.formats.study_loader import read_study
from doxa_scoring.analyses.review_benchmark import compute_pairwise_ceiling

TOPLINES = """\
question,text,option,share,n,source_url,year,country
paid,Have you ever paid for an app?,Yes,0.35,1000,https://example.com/poll,2023,US
paid,,No,0.65,,,,
"""


def compute_ndam(p, q):
    return 1 - sum(abs(a - b) for a, b in zip(p, q, strict=True)) / 2


@pytest.fixture
def build_small_study(build_study, review_rows):
    return lambda *options, **kwargs: build_study(
        review_rows, "--max-questions", 6, *options, **kwargs
    )


@pytest.fixture
def run_study(cli, simulator):
    return lambda study: cli("run", study, "--samples", 5, "--json").json


def write_unsimulated_result(result, path):
    path.write_text(json.dumps(result | {"run": result["run"] | {"simulated": False}}))
    return path


def test_pairwise_ceiling_matches_exhaustive_half_splits():
    def iter_half_splits(stars):
        for half in combinations(range(len(stars)), len(stars) // 2):
            yield (
                [stars[index] for index in half],
                [star for index, star in enumerate(stars) if index not in half],
            )

    def compute_win_rate(stars_a, stars_b):
        return fmean((a > b) + (a == b) / 2 for a, b in product(stars_a, stars_b))

    both = product(iter_half_splits([1, 1, 3, 4, 5, 5, 5, 5]), iter_half_splits([1, 2, 2, 3, 4, 5]))
    exact = fmean(
        1 - abs(compute_win_rate(a, b) - compute_win_rate(c, d)) for (a, c), (b, d) in both
    )

    assert compute_pairwise_ceiling([2, 0, 1, 1, 4], [1, 2, 1, 1, 1]) == pytest.approx(
        exact, abs=0.025
    )


def test_scores_match_a_recomputation_from_samples_and_weights(
    cli, run_study, build_small_study, review_rows, is_held_out
):
    path = build_small_study()
    study, result = read_study(path), run_study(path)
    exported = cli("export", result["run"]["id"], "--format", "csv").out.lstrip("\ufeff")
    samples = list(csv.DictReader(io.StringIO(exported)))
    weights = {persona.key: persona.weight for persona in study.panel.personas}
    split = study.bank.datasets["reviews"].review_split

    def compute_shares(question, condition):
        cell_weights = study.panel.info.weights.get(question.key, weights)
        rows = [
            row
            for row in samples
            if (row["question"], row["condition"]) == (question.key, condition)
        ]
        assert all(float(row["weight"]) == cell_weights[row["persona"]] for row in rows)
        response_counts = Counter(
            row["persona"] for row in rows if row["outcome"] in ("answer", "refusal")
        )
        chosen = [
            sum(
                cell_weights[row["persona"]] / response_counts[row["persona"]]
                for row in rows
                if row["option"] == option
            )
            for option in question.option_texts
        ]
        return [weight / sum(chosen) for weight in chosen]

    scores_by_key = {entry["key"]: entry for entry in result["reviews"]["questions"]}
    for question in study.bank.questions:
        reference, size = question.references[""].shares, len(question.options)
        expected = {
            "panel": compute_ndam(compute_shares(question, "neutral"), reference),
            "ungrounded": compute_ndam(compute_shares(question, "ungrounded"), reference),
            "prior": compute_ndam(split.priors[question.key].values(), reference),
            "uniform": compute_ndam([1 / size] * size, reference),
        }
        assert {name: scores_by_key[question.key][name] for name in expected} == pytest.approx(
            expected
        )
        family = result["reviews"]["families"][question.family]
        assert family["gain_over_prior"]["value"] == pytest.approx(
            expected["panel"] - expected["prior"]
        )

    held_out = Counter((row["app"], row["score"]) for row in review_rows if is_held_out(row))
    stars = [[held_out[app, star] for star in range(1, 6)] for app in ("Alpha", "Beta")]
    assert scores_by_key["Alpha vs Beta/pairwise"]["ceiling"] == compute_pairwise_ceiling(*stars)
    assert result["reviews"]["split"]["test_reviews"] == held_out.total()
    assert result["reviews"]["overall"]["panel"] == result["scores"]["ndam"]
    assert not result["run"]["upper_bound"]


def test_plan_terminal_and_report_show_the_benchmark(cli, run_study, build_small_study, tmp_path):
    study = build_small_study()
    assert "Alpha/rating: You are reviewing Alpha." in cli("plan", study).out
    truths = {entry["key"]: entry for entry in cli("plan", study, "--json").json["truths"]}
    assert truths["Alpha/rating"]["test_reviews"] == 240
    gain = f"{run_study(study)['reviews']['overall']['gain_over_prior']['value']:+.3f}"

    assert cli("report", "built", "-o", tmp_path / "report.html").status == 0

    for output in (cli("score", "built", "--details").out, (tmp_path / "report.html").read_text()):
        for part in (gain, "Ungrounded", "2024-03-01", "training reviews: Gamma", "platform_split"):
            assert part in output


def test_result_file_rescores_identically_and_an_inflated_one_is_rejected(
    cli, run_study, build_small_study, tmp_path
):
    result = run_study(build_small_study())
    file = write_unsimulated_result(result, tmp_path / "result.json")

    rescored = cli("score", file, "--json").json["reviews"]["overall"]
    for name, estimate in result["reviews"]["overall"].items():
        assert rescored[name] == pytest.approx(estimate)
    assert cli("validate", file).status == 0
    result["reviews"]["overall"]["gain_over_prior"]["value"] += 0.1
    assert "gain_over_prior" in cli("validate", write_unsimulated_result(result, file)).out


def test_changed_references_and_weights_rescore_the_same_run(
    run_study, build_small_study, build_study, review_rows, is_held_out
):
    first = run_study(build_small_study())
    one_star_rows = [row | {"score": 1} if is_held_out(row) else row for row in review_rows]
    study = build_study(one_star_rows, "--max-questions", 6, "--force")
    study.with_name("weights.csv").write_text("question,persona,weight\nAlpha/rating,Alpha/2,1\n")

    second = run_study(study)

    assert (second["run"]["id"], second["usage"]["calls"]) == (
        first["run"]["id"],
        first["usage"]["calls"],
    )
    assert second["questions"][0]["human_shares"] == [1, 0, 0, 0, 0]
    assert second["questions"][0]["n"] <= 5 < first["questions"][0]["n"]


def test_toplines_are_excluded_from_overall_scores(run_study, build_small_study, tmp_path):
    (tmp_path / "polls.csv").write_text(TOPLINES)

    result = run_study(build_small_study("--toplines", tmp_path / "polls.csv"))

    (topline,) = result["reviews"]["toplines"]
    assert (topline["country"], topline["year"], topline["n"]) == ("US", 2023, 1000)
    assert topline["panel"] == pytest.approx(result["questions"][-1]["metrics"]["ndam"])
    assert result["scores"]["sps"]["questions"] == 6
    assert result["reviews"]["overall"]["panel"]["questions"] == 6
    assert "not the general population" in result["reviews"]["caveats"][-1]
    assert not result["run"]["upper_bound"]


@pytest.mark.parametrize(("file", "old"), [("personas.csv", "You are"), ("evidence.csv", "today")])
def test_edited_personas_or_evidence_mark_an_upper_bound(run_study, build_small_study, file, old):
    edited = (study := build_small_study()).with_name(file)
    edited.write_text(edited.read_text("utf-8").replace(old, "Lately", 1), "utf-8")

    result = run_study(study)

    assert (result["run"]["upper_bound"], result["run"]["random_split"]) == (True, False)
    assert result["reviews"]["caveats"][0].startswith("Upper bound")


def test_a_random_split_is_an_upper_bound_and_is_never_published(
    cli, run_study, build_small_study, review_rows, tmp_path
):
    result = run_study(build_small_study(split=("--split", "random")))
    file = write_unsimulated_result(result, tmp_path / "result.json")

    assert result["reviews"]["split"]["test_reviews"] / len(review_rows) == pytest.approx(
        0.2, abs=0.03
    )
    assert "UPPER BOUND" in cli("score", file).out
    assert not cli("score", file, "--json").json["validity"]["publishable"]
    assert "random split, which is never published" in cli("score", file, "--public").err
    assert "random split" in cli("leaderboard", file, "--json").json["excluded"][0]["reasons"][0]


def test_publishing_a_restricted_bank_redacts_priors_and_counts(
    cli, run_study, build_small_study, tmp_path
):
    result = run_study(build_small_study())
    result["datasets"]["reviews"]["redistribution"] = "aggregates_only"

    public = cli(
        "score", write_unsimulated_result(result, tmp_path / "result.json"), "--public", "--json"
    ).json

    split = public["datasets"]["reviews"]["review_split"]
    assert (public["reviews"], split["priors"], split["pairs"]) == (None, {}, {})


def test_run_without_answers_has_no_score(cli, run_study, build_small_study, tmp_path):
    result = run_study(build_small_study())
    for question in result["questions"]:
        question |= {"shares": None, "declined": None, "groups": {}}

    output = cli("score", write_unsimulated_result(result, tmp_path / "result.json")).out

    assert "No question has an answer yet." in output
    assert "NDAM" not in output


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Alpha/rating,Alpha/9,1", "line 2: the study has no persona 'Alpha/9'"),
        ("Alpha/rating,Alpha/1,", "line 2: a cell is empty"),
        ("Alpha/rating,Alpha/1,1\nAlpha/rating,Alpha/1,2", "line 3: .* already has a weight"),
        ("Alpha/rating,Alpha/1,0", "no persona with a weight above 0"),
    ],
)
def test_invalid_weights_are_rejected(build_small_study, rows, message):
    study = build_small_study()
    study.with_name("weights.csv").write_text(f"question,persona,weight\n{rows}\n")

    with pytest.raises(InputError, match=message):
        read_study(study)
