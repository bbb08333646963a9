import re
import sys
from itertools import product

import pytest

from doxa_core.formats.study_loader import read_study
from doxa_core.prompts.renderer import PromptRenderer
from doxa_scheduler.planning.compiler import compile_study

SENTIMENTS = ((1, 2), (3,), (4, 5))


def render_prompts(path):
    design = compile_study(read_study(path)).design
    prompts = PromptRenderer(design)
    return {
        (design.questions[question].key, design.personas[persona].key, condition): prompts.render(
            cell
        )
        for cell in design.resolve_cells(range(design.cell_count))
        for _, question, persona, condition in [cell]
    }


def compute_expected_shares(rows):
    """Return the shares of one question per family, computed directly from `rows`."""
    alpha = [row for row in rows if row["app"] == "Alpha"]
    beta = [row for row in rows if row["app"] == "Beta"]

    def compute_shares(rows, steps=((1,), (2,), (3,), (4,), (5,))):
        return [sum(row["score"] in step for row in rows) / len(rows) for step in steps]

    crashing = [row for row in alpha if "crashes" in row["content"]]
    pair_scores = [
        (a["score"] > b["score"]) + (a["score"] == b["score"]) / 2 for a, b in product(alpha, beta)
    ]
    wins, mentions = sum(pair_scores) / len(pair_scores), len(crashing) / len(alpha)
    signing_in = [row for row in alpha if "log in" in row["content"]]
    return {
        "Alpha/rating": compute_shares(alpha),
        "Alpha/theme_rating/bugs": compute_shares(crashing),
        "Alpha/theme_prevalence/bugs": [mentions, 1 - mentions],
        "Alpha vs Beta/pairwise": [wins, 1 - wins],
        "Alpha/platform_split/iOS": compute_shares(
            [row for row in alpha if row["platform"] == "ios"]
        ),
        "Alpha/feature_sentiment/login": compute_shares(signing_in, SENTIMENTS),
    }


def test_reference_and_prior_of_each_family_match_a_direct_calculation(
    build_study, review_rows, is_held_out
):
    bank = read_study(build_study(review_rows)).bank
    references = {question.key: question.references[""].shares for question in bank.questions}
    priors = bank.datasets["reviews"].review_split.priors

    for key, shares in compute_expected_shares([*filter(is_held_out, review_rows)]).items():
        assert references[key] == pytest.approx(shares, abs=1e-5)
    for key, shares in compute_expected_shares(
        [row for row in review_rows if not is_held_out(row)]
    ).items():
        assert [*priors[key].values()] == pytest.approx(shares)


def test_held_out_reviews_appear_in_no_file_and_change_no_prompt(
    build_study, review_rows, is_held_out
):
    marked = [
        row | {"content": f"zyzzyva {row['content']} zyzzyva ads", "score": 6 - row["score"]}
        if is_held_out(row)
        else row
        for row in review_rows
    ]
    subset = [row for index, row in enumerate(marked) if not is_held_out(row) or index % 5]

    before, changed = build_study(review_rows), build_study(subset, directory="changed")

    assert not [file for file in changed.parent.iterdir() if b"zyzzyva" in file.read_bytes()]
    old, new = render_prompts(before), render_prompts(changed)
    assert len(new) > 60
    assert new == {cell: old[cell] for cell in new}
    assert before.with_name("bank.csv").read_text() != changed.with_name("bank.csv").read_text()


def test_training_review_text_appears_in_personas_and_evidence(build_study, review_rows):
    marked = [row | {"content": row["content"].replace("good", "zyzzyva")} for row in review_rows]

    study = read_study(build_study(marked))

    assert any("zyzzyva" in persona.description for persona in study.panel.personas)
    assert any("zyzzyva" in text for text in study.evidence.values())


def test_reviewer_names_and_contacts_appear_in_no_file(build_study, review_rows):
    with_contacts = [
        row | {"content": f"{row['content']} jo@mailhost.org 0917 555 0123"} for row in review_rows
    ]

    output_text = "".join(
        file.read_text("utf-8") for file in build_study(with_contacts).parent.iterdir()
    )

    assert "crashes all the time" in output_text
    assert not re.search("reviewername|mailhost|555 0123", output_text, re.IGNORECASE)


def test_persona_weights_and_evidence_come_from_its_own_cluster(
    build_study, review_rows, is_held_out
):
    numbered = [
        row | {"content": f"{row['content']} #{index}"} for index, row in enumerate(review_rows)
    ]
    training = [row for row in review_rows if row["app"] == "Alpha" and not is_held_out(row)]

    study = read_study(build_study(numbered))

    alpha_personas = [
        persona for persona in study.panel.personas if persona.key.startswith("Alpha/")
    ]
    assert sum(persona.weight for persona in alpha_personas) == len(training)
    weights = study.panel.info.weights["Alpha/theme_rating/bugs"]
    assert sum(weights.values()) == sum("crashes" in row["content"] for row in training)
    assert "Alpha/theme_prevalence/bugs" not in study.panel.info.weights
    quotes = study.evidence["Alpha/theme_rating/bugs", max(weights, key=weights.get)].splitlines()
    assert [("crashes" in quote) for quote in quotes] == [True] * 6
    quoted = {
        (number, persona)
        for (_, persona), text in study.evidence.items()
        if persona.startswith("Alpha/")
        for number in re.findall(r"#(\d+)", text)
    }
    assert len(quoted) == len(dict(quoted)) > 30


def test_personas_of_an_audience_are_independent_of_other_audiences(build_study, review_rows):
    alpha_rows = [row for row in reversed(review_rows) if row["app"] == "Alpha"]

    combined, separate = (
        render_prompts(build_study(review_rows)),
        render_prompts(build_study(alpha_rows, directory="alone")),
    )

    assert separate == {
        cell: prompt for cell, prompt in combined.items() if cell[1].startswith("Alpha/")
    }


def test_app_without_training_reviews_is_reported_and_gets_no_question(
    cli, write_reviews, review_rows, tmp_path
):
    options = ("-o", tmp_path / "out", "--test-days", 40, "--max-questions", 6)

    finished = cli("reviews", "build", write_reviews(review_rows), *options)

    assert "no training reviews to make personas of: Gamma." in finished.err
    questions = read_study(tmp_path / "out/study.toml").bank.questions
    assert len({question.family for question in questions}) == len(questions) == 6
    assert not any("Gamma" in question.text for question in questions)


@pytest.mark.parametrize(("count", "is_kept"), [(29, False), (30, True)])
def test_a_question_needs_30_test_reviews(build_study, review_rows, is_held_out, count, is_kept):
    held_out = [row for row in review_rows if row["app"] == "Beta" and is_held_out(row)]
    rows = [row for row in review_rows if row not in held_out[count:]]

    questions = read_study(build_study(rows, "--families", "rating")).bank.questions

    assert [question.key for question in questions] == ["Alpha/rating"] + ["Beta/rating"] * is_kept


def test_reviews_without_text_produce_personas(build_study, review_rows):
    study = read_study(build_study([row | {"content": ""} for row in review_rows]))

    assert all("seldom write anything" in persona.description for persona in study.panel.personas)


def test_edited_themes_are_used_by_the_next_build(build_study, review_rows):
    study = build_study(review_rows)
    study.with_name("themes.toml").write_text(
        "[themes.day]\nlabel = 'a weekday'\npattern = 'monday'"
    )

    questions = read_study(
        build_study(review_rows, "--force", "--families", "theme-rating")
    ).bank.questions

    assert questions[0].text.startswith("Your review of Alpha mentions a weekday.")


def test_custom_questions_get_the_most_similar_reviews(build_study, review_rows, tmp_path):
    bank_path = tmp_path / "own.csv"
    bank_path.write_text("question,text,option,audience\nq,Too expensive?,Yes,alpha\nq,,No,\n")

    study = read_study(build_study(review_rows, "--ask", bank_path, "--personas", 1))

    assert study.bank.questions[-1].universe == "audience=Alpha"
    assert study.evidence["q", "Alpha/1"].count("expensive") == 6


@pytest.mark.parametrize(
    ("options", "file", "message"),
    [
        (["--test-days", 400], "", "run from 2024-01-01 to 2024-04-09: none is from before"),
        (["--test-from", "2025-01-01"], "", "none is left to test on"),
        (["--test-days", 1], "", "Every question has under 30 test reviews"),
        (["--test-days", 9, "--split", "random"], "", "only one of"),
        (["--families", "ratings"], "", "Did you mean 'rating'?"),
        (["--themes"], "[themes.a]\nlabel = 'a'\npattern = '(a'", "themes.a.pattern: Invalid"),
        (["--themes"], "[themes.a]\nlabel = 'a'\npattern = 'a|'", "matches every review"),
        (["--themes"], '[themes.a]\nlabel = "a"\npattern = "\\ba"', "in single quotes"),
        (["--toplines"], "question,text,option\nq,Q?,A\nq,,B", "needs its share, n, source_url"),
        (["--ask"], "question,text,option,audience\nq,Q?,A,Alfa\nq,,B,", "must name an audience"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(
    cli, write_reviews, review_rows, tmp_path, options, file, message
):
    (tmp_path / "file").write_text(file)
    options = [*options, tmp_path / "file"] if file else options

    finished = cli("reviews", "build", write_reviews(review_rows), "-o", tmp_path / "out", *options)

    assert (finished.status, (tmp_path / "out").exists()) == (2, False)
    assert message in finished.err


def test_existing_output_is_not_overwritten_without_force(
    cli, build_study, write_reviews, review_rows
):
    finished = cli(
        "reviews", "build", write_reviews(review_rows), "-o", build_study(review_rows).parent
    )

    assert (finished.status, "--force" in finished.err) == (2, True)


def test_a_missing_extra_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sklearn", None)

    finished = cli("reviews", "build", "reviews.csv", "-o", tmp_path)

    assert (finished.status, ".[reviews]" in finished.err) == (2, True)


def test_the_dating_apps_build_with_a_short_window(cli, real_reviews, tmp_path):
    files = [real_reviews / f"{app}.csv" for app in ("bumble", "okcupid", "tinder", "happn")]

    finished = cli("reviews", "build", *files, "-o", tmp_path, "--test-days", 21)

    assert "personas of: tinder." in finished.err
    questions = read_study(tmp_path / "study.toml").bank.questions
    assert sum(question.family == "pairwise" for question in questions) == 3


def test_coinsph_is_split_by_platform(cli, real_reviews, tmp_path):
    cli("reviews", "build", real_reviews / "coinsph.csv", "-o", tmp_path)

    keys = {question.key for question in read_study(tmp_path / "study.toml").bank.questions}
    assert {"coinsph/platform_split/Android", "coinsph/platform_split/iOS"} <= keys
