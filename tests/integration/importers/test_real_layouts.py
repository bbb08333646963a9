"""Export formats of publishers and survey tools. cases/ holds synthetic examples."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from doxa.importers.app_reviews.loader import read_reviews
from doxa.importers.common.import_warnings import ImportWarnings
from doxa_core.formats.banks.loader import read_banks

CASES = Path(__file__).with_name("cases")
BICYCLE = "Do you own a bicycle?"


def get_counts(question):
    return dict(zip(question.option_texts, question.references[""].counts, strict=True))


def get_counts_by_text(output):
    return {question.text: get_counts(question) for question in output.questions.values()}


@pytest.fixture
def import_case(run_import):
    def import_file(path, questions, *options):
        return run_import("microdata", CASES / path, "--questions", questions, *options)

    return import_file


@pytest.fixture
def import_text(run_import, write_file):
    def import_file(text, questions, *options):
        return run_import(
            "microdata", write_file("export.csv", text), "--questions", questions, *options
        )

    return import_file


@pytest.fixture
def import_spss(run_import, tmp_path):
    def import_file(columns, value_labels, *options, **labels):
        path = tmp_path / "poll.sav"
        pyreadstat.write_sav(
            pd.DataFrame(columns), path, variable_value_labels=value_labels, **labels
        )
        return run_import("microdata", path, "--questions", "q", *options)

    return import_file


@pytest.mark.parametrize(
    ("path", "name", "text", "counts"),
    [
        ("surveymonkey-two-headers/export.csv", BICYCLE, BICYCLE, {"Yes": 3, "No": 1}),
        ("qualtrics-legacy-two-headers/export.csv", "Q1", BICYCLE, {"1": 3, "2": 1}),
        ("qualtrics-single-quoted-importid/export.csv", "Q1", BICYCLE, {"Yes": 3, "No": 1}),
        ("qualtrics-single-quoted-importid/export.csv", BICYCLE, BICYCLE, {"Yes": 3, "No": 1}),
        ("dta-invalid-utf8/poll.dta", "bus", "bus", {"Yes": 3, "No": 1}),
        ("dta-old-format-utf8/poll.dta", "party", "party", {"The “Green” list": 3, "Other": 1}),
        ("dta-old-format-utf8-garbled/poll.dta", "party", "party", {"Sinn Féin": 3, "Other": 1}),
        ("sas-xpt/poll.xpt", "bus", "bus", {"1": 3, "2": 1}),
    ],
)
def test_question_text_and_counts(import_case, path, name, text, counts):
    assert get_counts_by_text(import_case(path, name)) == {text: counts}


class TestHeaderRows:
    def test_surveymonkey_subheading_row_is_not_a_respondent(self, import_case):
        output = import_case("surveymonkey-two-headers/export.csv", BICYCLE, "--groups", "Gender")
        descriptions = [persona.description for persona in output.study.panel.personas]
        assert descriptions == ["Gender: Female.", "Gender: Male."]
        assert "Response" not in output.read_text("bank.csv")

    def test_a_grid_gives_a_question_for_each_row(self, import_case):
        heading = "How would you rate each of these services?"
        assert get_counts_by_text(import_case("surveymonkey-two-headers/export.csv", heading)) == {
            f"{heading} - Buses": {"Good": 2, "Fair": 1, "Poor": 1},
            f"{heading} - Trams": {"Good": 2, "Poor": 2},
        }

    @pytest.mark.parametrize(
        "top",
        [
            "StartDate,Q1\nStart Date,Tea?\n",
            "StartDate,Q1\nStart Date,Tea?\n"
            '"{""ImportId"":""startDate""}","{""ImportId"":""QID1""}"\n',
            "Export of 5 May\n\nid,Q1\nRespondent number,Tea?\n",
        ],
        ids=["Qualtrics as Excel", "Qualtrics", "a title and a row of wording"],
    )
    def test_question_text_row_is_not_a_respondent(self, import_text, top):
        output = import_text(f"{top}1,1\n2,2\n3,2\n", "q1")
        assert get_counts_by_text(output) == {"Tea?": {"1": 1, "2": 2}}

    @pytest.mark.parametrize("first", ["Refused,Don't know,Yes", "NA,NA,Yes", ",30,Yes"])
    def test_unusual_first_respondent_is_not_a_header(self, import_text, first):
        output = import_text(f"score,age,q\n{first}\n2,40,Yes\n3,50,No\n", "q")
        assert get_counts(output.questions["q"]) == {"Yes": 2, "No": 1}

    def test_a_title_above_qualtrics_headers(self, import_text):
        rows = "Exported,5 May\nStartDate,Finished,Q1\nStart Date,Finished,Tea?\n1,1,Yes\n2,1,No\n"
        assert get_counts_by_text(import_text(rows, "q1")) == {"Tea?": {"Yes": 1, "No": 1}}

    def test_a_workbook_with_two_header_rows(self, run_import, tmp_path):
        workbook = openpyxl.Workbook()
        for row in (["Respondent ID", BICYCLE], [None, "Response"], [1, "Yes"], [2, "No"]):
            workbook.active.append(row)
        workbook.save(path := tmp_path / "export.xlsx")
        output = run_import("microdata", path, "--questions", BICYCLE)
        assert get_counts_by_text(output) == {BICYCLE: {"Yes": 1, "No": 1}}


class TestCommas:
    def test_comma_in_a_heading(self, import_case):
        heading = "All in all, is the bus good value?"
        output = import_case("forms-comma-in-heading/form.csv", heading)
        assert get_counts_by_text(output) == {heading: {"Yes": 2, "No": 1}}

    def test_commas_in_a_heading_list_and_in_values(self, import_text):
        rows = '"Tea, or not?",q,city\nYes,No,"Cork, IE"\nNo,Yes,"Cork, IE"\n'
        rows += 'No,"No, thanks","Cork, IE"\n'
        options = ["--where", "city=Cork, IE", "--refused", "No, thanks"]
        output = import_text(rows + "No,No,Cork\n", "Tea, or not?,q", *options)
        assert [get_counts(question) for question in output.questions.values()] == [
            {"Yes": 1, "No": 2},
            {"Yes": 1, "No": 1},
        ]


class TestMultiSelect:
    @staticmethod
    def count_selections(output):
        return {
            question.text.split("“")[1][:-2]: (
                get_counts(question)["Yes"],
                question.references[""].n,
            )
            for question in output.questions.values()
        }

    def test_each_choice_is_a_yes_or_no_question(self, import_case):
        heading = "Which of these do you use? (check all that apply)"
        output = import_case("forms-multi-select/form.csv", heading)
        assert self.count_selections(output) == {"Bus": (4, 6), "Tram": (4, 6), "Bicycle": (3, 6)}

    @pytest.mark.parametrize("separator", [", ", ",", ";", "; ", "|"])
    def test_separator_is_detected_without_an_instruction(self, import_text, separator):
        walk, apps = "Walking, running or cycling", "Apps (Maps, Taxi)"
        cells = [[walk], [walk, "Bus"], ["Bus", apps], [apps], ["Bus"], ["Prefer not to say"], []]
        rows = "".join(f'{index},"{separator.join(cell)}"\n' for index, cell in enumerate(cells))
        output = import_text(f"id,q\n{rows}", "q")
        assert self.count_selections(output) == {walk: (2, 5), "Bus": (3, 5), apps: (2, 5)}

    @pytest.mark.parametrize(
        "options",
        [
            ["Yes, often", "Yes, sometimes", "No, never", "No"],
            ["Black, Non-Hispanic", "White, Non-Hispanic", "Hispanic"],
            ["$10,000 to $24,999", "$25,000 to $49,999"],
            ["1,5", "1", "5"],
        ],
    )
    def test_commas_in_a_single_choice_are_not_separators(self, import_text, options):
        output = import_text("q\n" + "".join(f'"{option}"\n' for option in options), "q")
        assert set(output.questions["q"].option_texts) == set(options)

    @pytest.mark.parametrize(
        ("top", "name"),
        [
            ("Respondent ID,Which do you use?,\n,Bus,Tram\n", "Which do you use?"),
            ("V1,Q2_1,Q2_2\nResponseID,Which do you use?-Bus,Which do you use?-Tram\n", "Q2"),
            ("id,Which do you use? - Bus,Which do you use? - Tram\n", "Which do you use?"),
        ],
    )
    def test_a_column_for_each_checkbox(self, import_text, top, name):
        output = import_text(f"{top}1,1,1\n2,1,\n3,,\n4,1,\n", name)
        assert self.count_selections(output) == {"Bus": (3, 3), "Tram": (1, 3)}

    def test_a_single_choice_with_a_column_for_each_option(self, import_text):
        rows = "Respondent ID,Gender,\n,Male,Female\n1,Male,\n2,,Female\n3,,Female\n4,,\n"
        assert get_counts_by_text(import_text(rows, "Gender")) == {
            "Gender": {"Male": 1, "Female": 2}
        }

    def test_multi_select_variable_is_rejected_as_a_group(self, get_import_error, write_file):
        path = write_file("s.csv", "q,g\nYes,Bus\nNo,Tram\nNo,Bus;Tram\n")
        assert "several choices" in get_import_error(
            "microdata", path, "--questions", "q", "--groups", "g"
        )


class TestMissingLabels:
    def test_missing_labels_are_neither_options_nor_personas(self, import_case):
        options = ["--weight", "wt", "--groups", "income"]
        output = import_case("missing-labels/poll.sav", "q1,q2,q3,q4,q5", *options)
        references = [question.references[""] for question in output.questions.values()]
        for reference in references:
            assert (*reference.shares, reference.n) == pytest.approx((2 / 3, 1 / 3, 4), abs=1e-6)
        assert [reference.refusal_rate for reference in references] == [0.25] * 4 + [0]
        assert len(output.study.panel.personas) == 2

    @pytest.mark.parametrize(
        ("rows", "options"),
        [
            ("Yes,1\nNo,2\nNA,3\n", ("Yes", "No")),
            ("Tea,NA\nCola,2\nNA,3\n", ("Cola", "Tea")),
            ("DK,1\nFR,2\nNA,3\nDE,4\n", ("DE", "DK", "FR", "NA")),
        ],
    )
    def test_na_is_missing_with_a_known_scale_or_in_several_columns(
        self, import_text, rows, options
    ):
        question = import_text(f"q,age\n{rows}", "q").questions["q"]
        assert (question.option_texts, question.references[""].refusal_rate) == (options, 0)


class TestScales:
    def test_an_off_scale_code_has_no_position_and_a_missing_code_is_no_option(self, import_case):
        codebook = ["--codebook", CASES / "off-scale-code/codebook.toml", "--groups", "sex"]
        outlook, rating = import_case(
            "off-scale-code/poll.sav", "outlook,rating", *codebook
        ).questions.values()
        assert [option.position for option in outlook.options] == [1, 2, 3, 4, 5, None]
        assert rating.option_texts == ("0", "15", "50", "60", "85", "100")

    @pytest.mark.parametrize(
        ("labels", "positions"),
        [
            ({1: "Very bad", 2: "Bad", 3: "Very good", 4: "It depends"}, [1, 2, 3, None]),
            ({1: "Very bad", 2: "Not sure", 3: "Very good"}, [1, 2, 3]),
            ({1: "Very bad", 2: "Bad", 3: "Very good", 7: "I have no car"}, [1, 2, 3, None]),
            ({1: "Very bad", 4: "Bad", 7: "Very good"}, [1, 2, 3]),
            ({1: "Left", 3: "Right", 99: "I have no view"}, [1, 2, 3, None]),
        ],
    )
    def test_scale_positions(self, import_spss, labels, positions):
        output = import_spss({"q": [*labels, 2][: len(positions)]}, {"q": labels})
        assert [option.position for option in output.questions["q"].options] == positions

    def test_not_sure_is_placed_after_a_text_scale(self, import_text):
        options = import_text("q\nNot sure\nDisagree\nNeutral\nAgree\n", "q").questions["q"].options
        assert [(option.text, option.position) for option in options] == [
            ("Agree", 1),
            ("Neutral", 2),
            ("Disagree", 3),
            ("Not sure", None),
        ]

    @pytest.mark.parametrize(
        ("codes", "labels", "first_option"),
        [
            ([0, 1, 2, 3], {0: "Low", 1: "1", 2: "2", 3: "High"}, "0 (Low)"),
            ([-5, -2, 3, 5], {-5: "Bad", 5: "Good"}, "-5 (Bad)"),
            ([0, 1, 2, 3], {2: "2 or more", 3: "As many as you want"}, "0"),
        ],
    )
    def test_partly_labelled_numbers(self, import_spss, codes, labels, first_option):
        option = import_spss({"q": codes}, {"q": labels}).questions["q"].options[0]
        assert (option.text, option.position) == (first_option, 1)


class TestPersonasAndUniverse:
    def test_labels_describe_personas_and_interviewer_notes_are_removed(self, import_spss):
        output = import_spss(
            {"q": [1, 2], "V201507x": [25, 25], "V201600": [1, 1], "V201511x": [1, 1]},
            {
                "q": {1: "1. Tea", 2: "2. Other {SPECIFY}"},
                "V201600": {1: "1. Male"},
                "V201511x": {1: "Degree"},
            },
            *("--groups", "V201507x,V201600,V201511x"),
            column_labels=[
                "PRE: Which drink?",
                "PRE: SUMMARY: Respondent age",
                "PRE: What is your (R) sex? [revised]",
                "PRE: SUMMARY: Level of education",
            ],
        )
        (persona,), question = output.study.panel.personas, output.questions["q"]
        assert (
            persona.description == "Age: 18-29. Level of education: Degree. What is your sex? Male."
        )
        assert (question.text, question.option_texts) == ("Which drink?", ("Tea", "Other"))

    @pytest.fixture
    def workers_file(self, tmp_path):
        rng = np.random.default_rng(0)
        works, party = rng.choice(["yes", "no"], 200), rng.choice(["Left", "Right"], 200)
        answers = rng.choice(["Yes", "No"], 200)
        columns = {"works": works, "party": party, "voted": np.char.add("For ", party)}
        columns["job"] = np.where(works == "yes", answers, "")
        pd.DataFrame(columns).to_csv(path := tmp_path / "workers.csv", index=False)
        return path

    def test_a_question_for_one_group_gets_its_universe(self, run_import, workers_file):
        output = run_import("microdata", workers_file, "--questions", "job", "--groups", "works")
        assert output.questions["job"].universe == "works=yes"

    def test_other_filters_produce_a_warning(self, run_import, workers_file):
        output = run_import("microdata", workers_file, "--questions", "job,party")
        assert "put to every persona (set `universe` in a codebook): job (" in output.warnings
        assert "party (" not in output.warnings
        assert "job (" in run_import("microdata", workers_file, "--questions", "job").warnings

    def test_a_group_is_not_also_a_question(self, run_import, get_import_error, workers_file):
        output = run_import(
            "microdata", workers_file, "--questions", "party,voted", "--groups", "PARTY"
        )
        assert list(output.questions) == ["voted"]
        assert "personas state the answer: party" in output.warnings
        assert "a recoding of it: voted (party)" in output.warnings
        assert "also in --groups" in get_import_error(
            "microdata", workers_file, "--questions", "party", "--groups", "party"
        )


class TestPublishers:
    def test_opinionqa_with_a_repeated_key_and_a_directory_with_no_responses(
        self, run_import, tmp_path
    ):
        root = (CASES / "opinionqa-repeated-key/human_resp").copy_into(tmp_path)
        (root / "Panel_W1").copy(root / "selection").joinpath("responses.csv").unlink()
        output = run_import("opinionqa", root)
        shares = {key: question.references[""].shares for key, question in output.questions.items()}
        assert shares == {"BUS_W1": (0.5, 0.5), "TOWN_W1": (0.75, 0.25)}
        assert "with no responses.csv" in output.warnings

    def test_subpop_with_two_trailing_non_answers(self, run_import):
        (question,) = run_import("subpop", CASES / "subpop-not-sure/rows.csv").questions.values()
        reference = question.references[""]
        assert question.option_texts == ("Good", "Bad")
        assert (reference.shares, reference.refusal_rate) == ((0.75, 0.25), 0.2)

    def test_country_selects_its_current_national_sample(self, run_import, write_file):
        shares = {"India (Old national sample)": [1, 0], "India (Non-national sample)": [1, 0]}
        shares |= {"India (Current national sample)": [0.2, 0.8], "Peru": [0.4, 0.6]}
        path = write_file(
            "g.csv", f"question,selections,options\nTea?,\"{shares}\",\"['Yes', 'No']\"\n"
        )
        for options, expected in ((["--country", "india"], (0.2, 0.8)), ([], (0.3, 0.7))):
            (question,) = run_import("globalopinionqa", path, *options).questions.values()
            assert question.references[""].shares == pytest.approx(expected)

    @pytest.mark.parametrize("suffix", [".rds", ".rda", ".RData"])
    def test_r_file_is_rejected_with_conversion_advice(self, get_import_error, write_file, suffix):
        message = get_import_error(
            "microdata", write_file(f"poll{suffix}", "x"), "--questions", "q"
        )
        assert "is an R data file" in message
        assert "haven::write_sav" in message


@pytest.mark.parametrize(
    ("case", "platforms", "star_counts"),
    [
        ("reviews-app-store-connect", {"iOS"}, [8, 8, 0, 8, 16]),
        ("reviews-trustpilot-business", {""}, [8, 8, 0, 8, 16]),
        ("reviews-apple-store-name", {"Android", "iOS"}, [16, 16, 0, 16, 32]),
    ],
)
def test_review_exports_are_one_app(cli, tmp_path, case, platforms, star_counts):
    files = sorted((CASES / case).glob("*.csv"))
    reviews = read_reviews(files, None, ImportWarnings())
    assert len({review.app for review in reviews}) == 1
    assert {review.platform for review in reviews} == platforms
    assert cli("reviews", "build", *files, "--test-from", "2025-02-10", "-o", tmp_path).status == 0
    rating = next(
        question
        for question in read_banks([tmp_path / "bank.csv"]).questions
        if question.family == "rating"
    )
    assert list(rating.references[""].counts) == star_counts
