import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

SURVEY = """\
W,Age,Sex,Year,Q1,Q2
1,20,male,2020,Agree,1
3,50,Female,2020,Strongly disagree,2
2,70,Female,2024,agree,2.0
2,29,female,2024,Don't know,NA
4,,male,2024,,3
0,40,male,2024,Disagree,1
1,999,male,2020,Agree,1
"""
OPTIONS = ["--weight", "w", "--questions", "q1,q2", "--groups", "age,sex"]


@pytest.fixture
def survey(write_file):
    return write_file("survey.csv", SURVEY)


@pytest.fixture
def write_spss(tmp_path):
    def write_sav(codes, labels):
        path = tmp_path / "survey.sav"
        pyreadstat.write_sav(pd.DataFrame({"V": codes}), path, variable_value_labels={"V": labels})
        return path

    return write_sav


def test_answers_that_differ_only_in_spacing_are_one_option(run_import, write_file):
    rows = "q\nStrongly agree\nStrongly agree\nStrongly\u00a0agree\nStrongly  agree\nDisagree\n"
    (question,) = run_import(
        "microdata", write_file("s.csv", rows), "--questions", "q"
    ).questions.values()
    assert question.option_texts == ("Strongly agree", "Disagree")
    assert question.references[""].counts == (4, 1)


def test_references_are_weighted_among_respondents_who_were_asked(run_import, survey):
    output = run_import("microdata", survey, *OPTIONS)
    q1 = output.questions["q1"]
    assert q1.option_texts == ("Agree", "Strongly disagree")
    everyone = q1.references[""]
    assert everyone.shares == pytest.approx((4 / 7, 3 / 7), abs=1e-6)
    assert (everyone.counts, everyone.n, everyone.n_effective) == ((3, 1), 4, round(49 / 15, 1))
    assert everyone.refusal_rate == pytest.approx(2 / 9, abs=1e-6)
    assert q1.references["sex=Female"].shares == (0.4, 0.6)
    assert output.questions["q2"].references[""].counts == (2, 2, 1)
    for warning in ("1 with a weight that is empty or 0", '"would not say": Don\'t know', "NA"):
        assert warning in output.warnings


def test_personas_and_margins_match_weighted_groups(run_import, survey):
    output = run_import("microdata", survey, *OPTIONS, "--age-bands", "25,60")
    assert {
        (*persona.attributes.values(), persona.weight) for persona in output.study.panel.personas
    } == {
        ("under 25", "male", 1 / 8),
        ("25-59", "Female", 5 / 8),
        ("60+", "Female", 2 / 8),
    }
    assert "sex,Female,0.538462\n" in output.read_text("margins.csv")


def test_imported_study_runs_unmodified(run_import, survey, cli, simulator):
    output = run_import("microdata", survey, *OPTIONS)
    assert cli("run", output.study.path, "--json").json["scores"]["sps"]["value"] > 0


def test_excess_group_combinations_are_sampled_by_weight(run_import, write_file):
    rows = np.random.default_rng(0).choice(4, size=(4000, 5), p=[0.55, 0.25, 0.15, 0.05])
    path = write_file(
        "many.csv", "q,a,b,c,d\n" + "\n".join(",".join(map(str, row)) for row in rows)
    )
    output = run_import(
        "microdata", path, "--questions", "q", "--groups", "a,b,c,d", "--max-personas", 150
    )
    personas = output.study.panel.personas
    assert len(personas) <= 150
    for name in "abcd":
        rare = sum(persona.weight for persona in personas if persona.attributes[name] == "3")
        assert rare == pytest.approx(0.05, abs=0.02)


def test_where_filters_respondents_and_waves_create_a_series(run_import, survey):
    one = run_import("microdata", survey, *OPTIONS, "--where", "year=2020").questions["q1"]
    both = run_import("microdata", survey, *OPTIONS, "--waves", "year").questions
    assert one.references[""].shares == (0.4, 0.6)
    assert both["q1_2020"].references == one.references
    assert (both["q1_2024"].series, both["q1_2024"].wave) == ("q1", "2024")


def test_codebook_sets_text_order_merges_and_descriptions(run_import, survey, write_file):
    codebook = write_file(
        "codebook.yaml",
        "persona: A {Sex} of {age}.\n"
        "bank: {dataset: wvs, verbatim: true}\n"
        "variables:\n"
        "  SEX: {phrases: {male: man}}\n"
        "  q1: {question: So, values: [Strongly disagree, Agree, Don't know],"
        " nonanswer: [Don't know], ordered: true}\n"
        "  q2: {name: tea, question: Tea, values: {3: No, 1: Yes, 2: Yes}, favourable: [1]}\n",
    )
    output = run_import(
        "microdata", survey, "--codebook", codebook, "--weight", "w", "--groups", "sex,age"
    )
    tea, q1 = output.questions["tea"], output.questions["q1"]
    assert [(option.text, option.role) for option in tea.options] == [
        ("No", None),
        ("Yes", "favourable"),
    ]
    assert tea.references[""].counts == (1, 4)
    assert [option.position for option in q1.options] == [1, 2, None]
    assert q1.references[""].refusal_rate == 0
    assert "A man of 18-29." in [persona.description for persona in output.study.panel.personas]
    assert (output.info.verbatim, output.info.redistribution) == (True, "gated")


def test_text_answers_are_ordered_by_known_scale(run_import, write_file):
    path = write_file("s.csv", "q\nNeutral\nVery satisfied\nDissatisfied\nSatisfied\n")
    options = run_import("microdata", path, "--questions", "q").questions["q"].options
    assert [option.text for option in options] == [
        "Very satisfied",
        "Satisfied",
        "Neutral",
        "Dissatisfied",
    ]
    assert [option.position for option in options] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("labels", "options", "refusal_rate"),
    [
        (
            {-9: "-9. Refused", -6: "-6. No post interview", 1: "1. Yes", 2: "2. No"},
            "Yes|No",
            1 / 3,
        ),
        ({-4: "Not asked", -1: "Don't know", 0: "No", 1: "Yes"}, "No|Yes", 1 / 3),
        ({1: "Yes", 2: "No", 3: "Both (SPONTANEOUS)", 9: "Inap. (not 1 in q1)"}, "Yes|No", 1 / 3),
        ({-2: "Awful", -1: "Bad", 1: "Good", 2: "Fine"}, "Awful|Bad|Good|Fine", 0),
        ({1: "Left", 4: "Right", 99: "Refused"}, "1 (Left)|2|3|4 (Right)", 1 / 4),
    ],
)
def test_publisher_coding_conventions(run_import, write_spss, labels, options, refusal_rate):
    codes = [*labels, 2] if "Left" in options else list(labels)
    question = run_import("microdata", write_spss(codes, labels), "--questions", "v").questions["v"]
    assert "|".join(question.option_texts) == options
    assert question.references[""].refusal_rate == pytest.approx(refusal_rate, abs=1e-6)


@pytest.mark.parametrize("outlier", ["99", "-9"])
def test_unlabelled_outlier_code_must_be_declared(
    run_import, get_import_error, write_file, outlier
):
    arguments = ["microdata", write_file("s.csv", f"q\n1\n2\n2\n{outlier}\n"), "--questions", "q"]
    assert f"column 'q': the code {outlier} has no label" in get_import_error(*arguments)
    question = run_import(*arguments, f"--refused={outlier}").questions["q"]
    assert question.references[""].refusal_rate == 0.25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--questions", "sexx"], "no column named 'sexx'. The nearest is 'sex'"),
        ([], "--questions: name the columns"),
        (
            ["--questions", "q1", "--weight", "sex"],
            "column 'sex': the weight 'male' is not a number",
        ),
        (["--questions", "q1", "--where", "year=2025"], "nobody has the value '2025'"),
        (["--questions", "q1", "--where", "year"], "--where: must give a column and its values"),
        (["--questions", "q1", "--age-bands", "18-29"], "--age-bands: must list the first age"),
        (["--questions", "year", "--where", "year=2020"], "needs from 2 to 200"),
    ],
)
def test_invalid_arguments_are_reported(get_import_error, survey, arguments, message):
    assert message in get_import_error("microdata", survey, *arguments)


@pytest.mark.parametrize(
    ("top", "name"),
    [("Do you like tea?", "do you like tea?"), ('Q1\nDo you like tea?\n{"ImportId":"QID1"}', "q1")],
)
def test_form_export_provides_question_text(run_import, write_file, top, name):
    output = run_import(
        "microdata", write_file("s.csv", f"{top}\nNo\nYes\nNo\n"), "--questions", name
    )
    [question] = output.questions.values()
    assert (question.text, question.references[""].counts) == ("Do you like tea?", (1, 2))


def test_totals_row_is_rejected(get_import_error, write_file):
    path = write_file("s.csv", SURVEY + "13,,,,,10\n")
    assert "the last row is a total" in get_import_error("microdata", path, *OPTIONS)


def test_corrupt_stata_file_is_rejected(get_import_error, write_file):
    assert "cannot be read as .dta" in get_import_error(
        "microdata", write_file("s.dta", "no"), "--questions", "q"
    )


def test_the_missing_extra_is_named(get_import_error, write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert ".[microdata]" in get_import_error(
        "microdata", write_file("s.sav", ""), "--questions", "q"
    )


def test_force_overwrites_an_earlier_import_except_its_study_file(run_import, survey, cli):
    output = run_import("microdata", survey, *OPTIONS)
    output.study.path.write_text("# edited")
    arguments = ["import", "microdata", survey, "--questions", "q2", "-o", output.directory]
    assert cli(*arguments).status == 2
    assert "q1" in output.read_text("bank.csv")
    assert cli(*arguments, "--force").status == 0
    assert ("q1" in output.read_text("bank.csv"), output.read_text("study.toml")) == (
        False,
        "# edited",
    )


def test_input_file_is_never_overwritten(cli, write_file):
    path = write_file("bank.csv", SURVEY)
    assert cli("import", "microdata", path, *OPTIONS, "-o", path.parent, "--force").status == 2
    assert path.read_text() == SURVEY
