from dataclasses import replace

import lxml.html
import pytest

from doxa_core.domain.study import StudyPrices
from doxa_scoring.analyses.comparison import compare_runs
from doxa_scoring.pipeline import score_responses
from doxa_scoring.presentation.descriptions import STRESS_LABELS
from doxa_scoring.presentation.html import charts
from doxa_scoring.presentation.html.report import ReportPage
from doxa_scoring.schemas.questions import Distribution
from doxa_scoring.schemas.result import UsageReport
from doxa_scoring.transforms.ensemble import build_ensemble
from testkit.paths import EXAMPLES
from testkit.scoring_factories import (
    UNPARSED_DISTRIBUTION,
    make_distribution,
    make_question,
    make_questions,
    make_response_set,
    sample_honest_answers,
    write_result,
)

QUESTIONS = make_questions(12)


def parse_html(html):
    return lxml.html.document_fromstring(html)


def select_texts(page, selector):
    return [" ".join(" ".join(item.itertext()).split()) for item in page.cssselect(selector)]


def test_a_report_shows_the_results_values_with_the_worst_question_first(cli, tmp_path):
    response_set = make_response_set(QUESTIONS, sample_honest_answers(QUESTIONS))
    result, path = score_responses(response_set), tmp_path / "out.html"
    file = write_result(tmp_path / "result.json", response_set)
    assert cli("report", file, "-o", path, "--disclosure", "We sell this.").status == 0
    page = parse_html(path.read_text())

    ranked = sorted(result.questions, key=lambda item: item.metrics.ndam)
    assert select_texts(page, ".question figcaption code") == [item.key for item in ranked]
    for kind, shares in (("panel", ranked[0].shares), ("people", ranked[0].human_shares)):
        bars = page.cssselect(".question")[0].cssselect(f"rect.{kind}")
        assert [float(value.get("width")[:-1]) / 100 for value in bars] == pytest.approx(
            shares, abs=6e-4
        )
    dot_labels, anchors = select_texts(page.cssselect("#headline figure")[0], "g"), result.anchors
    assert {
        f"This panel {result.scores.sps.value:.3f}",
        f"Random answers {anchors.baselines['random'].sps:.3f}",
        f"Noise floor: a perfect panel {anchors.noise_floor.sps:.3f}",
        f"Ceiling: people against people {anchors.ceiling.value:.3f}",
    } < set(dot_labels)
    sps = result.scores.sps
    assert (
        f"{sps.value:.3f} ({sps.low:.3f} to {sps.high:.3f})" in select_texts(page, "#paragraph")[0]
    )
    assert "We sell this." in page.text_content()
    assert "In all unknown" in select_texts(page, "#cost .facts div")
    assert not page.cssselect("[src], link:not([href^='data:'])")


@pytest.mark.parametrize(
    ("response_set", "expected_text"),
    [
        (
            make_response_set([make_question("a", 3)], [make_distribution([1, 0, 0])]),
            "Not checked against people",
        ),
        (make_response_set(QUESTIONS, [UNPARSED_DISTRIBUTION] * 12), "This run is invalid"),
        (make_response_set(QUESTIONS, [Distribution()] * 12, incomplete=True), "Incomplete"),
        (
            make_response_set(QUESTIONS, [make_distribution(None, declined=1)] * 12),
            "The panel has given no answer",
        ),
        (
            make_response_set([make_question("a", [1, 0], n=None)], [make_distribution([1, 0])]),
            "no ceiling and no Index",
        ),
        (
            make_response_set(QUESTIONS, sample_honest_answers(QUESTIONS), simulated=True),
            "came from a simulator",
        ),
        (
            build_ensemble(
                [
                    make_response_set(
                        QUESTIONS, sample_honest_answers(QUESTIONS, value), model=f"local/{value}"
                    )
                    for value in (1, 2)
                ],
                None,
            ),
            "ensemble of local/1, local/2",
        ),
    ],
)
def test_a_report_explains_missing_values(response_set, expected_text):
    text = select_texts(
        parse_html(ReportPage(score_responses(response_set)).render_page()), "main"
    )[0]
    assert expected_text in text
    assert not {"None", "nan"} & set(text.replace("None was given", "").split())


def test_a_report_shows_the_stress_test_the_card_and_the_concepts(cli):
    results, pages = {}, {}
    for name in ("stress", "concepts"):
        results[name] = cli("run", EXAMPLES / name / "study.toml", "--samples", 2, "--json").json
        pages[name] = parse_html(cli("report", name, "-o", "-").out)
    for figure, stress in zip(
        pages["stress"].cssselect("#stress figure"),
        results["stress"]["stress"].values(),
        strict=True,
    ):
        plotted_values = [float(item) / 100 for item in select_texts(figure, "text.value")]
        assert plotted_values == pytest.approx(
            [stress[name]["value"] for name in STRESS_LABELS], abs=6e-4
        )
    (comparison,) = results["concepts"]["concepts"]
    assert select_texts(pages["concepts"], "#concepts g") == [
        f"{key} {100 * item['value']:.1f}"
        for key, item in comparison["overall"]["favourable"].items()
    ]

    result = score_responses(make_response_set(QUESTIONS, sample_honest_answers(QUESTIONS)))
    (card,) = select_texts(parse_html(ReportPage(result).render_page()), "#card")
    conformance = result.card.conformance
    for part in (
        conformance.verdict,
        *conformance.missing,
        f"Parity {result.card.parity.value:.3f}",
    ):
        assert part.partition("`")[0] in card


def test_the_site_plots_cost_and_concordance_and_reveals_no_directory(cli, tmp_path):
    usage = UsageReport(calls=9, input_tokens=9000, study_prices=StudyPrices(input=1, output=4))
    questions = make_questions(12, dataset="open")
    good = make_response_set(
        questions, sample_honest_answers(questions, skill=0.7), model="local/good"
    )
    weak = make_response_set(
        questions, sample_honest_answers(questions, 1, skill=0.1), model="local/weak"
    )
    (directory := tmp_path / "results").mkdir()
    for name, response_set in {"a": replace(good, usage=usage), "b": weak, "c": weak}.items():
        write_result(directory / f"{name}.json", response_set)
    assert cli("leaderboard", directory, "-o", tmp_path / "site").status == 0

    page = parse_html((tmp_path / "site" / "index.html").read_text())
    assert select_texts(page, "td a b") == ["local/good", "local/weak"]
    assert select_texts(page, ".chart g") == ["local/good 1"]
    between = compare_runs([good, weak]).concordance[0].jsd.value
    assert select_texts(page, ".heat")[:2] == [
        f"{value:.3f}" for value in (between, score_responses(good).scores.jsd.value)
    ]
    assert "It duplicates b.json." in page.text_content()
    assert not any(str(directory) in item.read_text() for item in (tmp_path / "site").iterdir())


@pytest.mark.parametrize("values", [[0.5], [0, 0], [1, 1], [-63.7, 94.4], [0.3, 0.1 + 0.2, 0.7]])
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    axis = charts.create_linear_axis(values)
    assert all(-1e-9 <= axis.normalize_value(value) <= 1 + 1e-9 for value in values)
    assert 2 <= len(axis.ticks) <= 7
