"""Synthetic data in each publisher's layout, and NTIA's real table."""

import csv
import io
import json

import pytest


def format_csv(*rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def get_terms(output):
    assert output.info.citation
    info = output.info
    return info.dataset, info.holdout_percent, info.redistribution, info.n_inferred


@pytest.fixture
def opinionqa(write_file):
    for wave in (26, 92):
        directory, key = f"pew/American_Trends_Panel_W{wave}", f"SAFE_W{wave}"
        references = ["Better", "Worse", "Same", "Refused"]
        info = [
            ["key", "question", "references", "option_ordinal"],
            [key, "So?", references, [1, 2, 1.5]],
        ]
        write_file(f"{directory}/info.csv", format_csv(*info))
        write_file(
            f"{directory}/metadata.csv",
            format_csv(["key", "options"], ["SEX", ["Male", "Female", "Refused"]]),
        )
        responses = write_file(
            f"{directory}/responses.csv",
            f"QKEY,{key},SEX,WEIGHT_W{wave}\n"
            "1,Better,Male,1\n2,Same,Female,3\n3,Refused,Refused,1\n4,,Male,5\n",
        )
    return responses.parents[1]


def test_opinionqa_references_personas_and_terms(run_import, opinionqa):
    output = run_import("opinionqa", opinionqa)
    question = output.questions["SAFE_W92"]
    assert [(option.text, option.position) for option in question.options] == [
        ("Better", 1),
        ("Worse", 2),
        ("Same", 1.5),
    ]
    everyone = question.references[""]
    assert (everyone.shares, everyone.n, everyone.refusal_rate) == ((0.25, 0, 0.75), 2, 0.2)
    assert list(question.references) == ["", "sex=Male", "sex=Female"]
    assert [question.wave for question in output.questions.values()] == ["W26", "W92"]
    assert [persona.weight for persona in output.study.panel.personas] == pytest.approx(
        [2 / 3, 1 / 3], abs=1e-6
    )
    assert get_terms(output) == ("opinionsqa", 20, "gated", False)


def test_opinionqa_answers_match_case_insensitively(run_import, opinionqa):
    clean = run_import("opinionqa", opinionqa).questions
    responses = opinionqa / "American_Trends_Panel_W92/responses.csv"
    responses.write_text(responses.read_text().replace("Better,Male", "BETTER,male"))
    assert run_import("opinionqa", opinionqa).questions == clean


def test_opinionqa_reports_respondents_without_a_weight(run_import, get_import_error, opinionqa):
    responses = opinionqa / "American_Trends_Panel_W92/responses.csv"
    responses.write_text(responses.read_text().replace("Female,3", "Female,"))
    assert "1 whose WEIGHT_W92 is empty or 0" in run_import("opinionqa", opinionqa).warnings
    responses.write_text(responses.read_text().splitlines()[0])
    assert "responses.csv: has no respondent" in get_import_error("opinionqa", opinionqa)


SUBPOP = [
    {
        "qkey": "Q_W1",
        "attribute": attribute,
        "group": group,
        "responses": responses,
        "refusal_rate": 0.02,
        "ordinal": [1.0, 2.0, -1.0],
        "question": "So?",
        "options": ["Good", "Bad", "Not sure", "Refused"],
    }
    for attribute, group, responses in (
        ("CREGION", "South", [0.1, 0.9, 0.0]),
        ("SEX", "Male", [0.5, 0.25, 0.25]),
        ("SEX", "Female", [0.25, 0.5, 0.25]),
    )
]


def test_subpop_as_csv_and_as_json_lines(run_import, write_file):
    output = run_import(
        "subpop", write_file("s.csv", format_csv(SUBPOP[0], *(row.values() for row in SUBPOP)))
    )
    question = output.questions["Q_W1"]
    assert [(option.text, option.position) for option in question.options] == [
        ("Good", 1),
        ("Bad", 2),
        ("Not sure", None),
    ]
    south = question.references["cregion=South"]
    assert (south.shares, south.n, south.refusal_rate) == ((0.1, 0.9, 0), 500, 0.02)
    assert question.references[""].shares == (0.375, 0.375, 0.25)
    assert "the plain mean of the sex groups" in output.warnings
    assert "the plain mean" in output.info.citation
    assert get_terms(output) == ("subpop", 30, "gated", True)
    lines = write_file("s.jsonl", "\n".join(map(json.dumps, SUBPOP)) + "\n")
    assert run_import("subpop", lines).questions == output.questions


def test_subpop_rejects_a_json_array(get_import_error, write_file):
    assert "one object a line" in get_import_error(
        "subpop", write_file("s.json", json.dumps(SUBPOP, indent=1))
    )


def test_subpop_overall_row_is_the_overall_reference(run_import, write_file):
    rows = [*SUBPOP, SUBPOP[0] | {"attribute": "Overall", "group": "Overall"}]
    output = run_import("subpop", write_file("s.jsonl", "\n".join(map(json.dumps, rows))))
    assert output.questions["Q_W1"].references[""].shares == (0.1, 0.9, 0)
    assert "the plain mean" not in output.info.citation


def test_mean_replacing_an_empty_overall_row_is_cited(run_import, write_file):
    empty = SUBPOP[0] | {"attribute": "Overall", "group": "Overall", "responses": [0, 0, 0]}
    output = run_import(
        "subpop", write_file("s.jsonl", "\n".join(map(json.dumps, [*SUBPOP, empty])))
    )
    assert output.questions["Q_W1"].references[""].shares == (0.375, 0.375, 0.25)
    assert "the plain mean" in output.info.citation


def format_globalopinionqa_csv(selections, *extra_rows):
    cell = f"defaultdict(<class 'list'>, {selections})"
    header = ["question", "selections", "options", "source"]
    return format_csv(header, ["So?", cell, [1.0, "DK/Refused"], "GAS"], *extra_rows)


def test_globalopinionqa_references_and_terms(run_import, write_file):
    selections = {
        "Belgium": [0.25, 0.75],
        "Côte d'Ivoire": [0.75, 0.25],
        "India (Non-national sample)": [1.0, 0.0],
        "Chile": [0.0, 0.0],
    }
    unusable = [
        ["", {"Peru": [1, 0]}, ["a", "b"], "WVS"],
        ["Or?", {"Peru": [1, 0]}, ["a", "a"], "WVS"],
    ]
    path = write_file("g.csv", format_globalopinionqa_csv(selections, *unusable))
    output = run_import("globalopinionqa", path)
    [question] = output.questions.values()
    assert [(option.text, option.role) for option in question.options] == [
        ("1", None),
        ("DK/Refused", "nonanswer"),
    ]
    assert (question.references[""].shares, question.references[""].n) == ((0.5, 0.5), 1000)
    assert set(question.references) == {"", *(f"country={name}" for name in list(selections)[:3])}
    assert output.warnings.count("Left out") == 3
    assert get_terms(output) == ("globalopinionqa", 30, "gated", True)
    belgium = run_import("globalopinionqa", path, "--country", "belgium").questions[question.key]
    assert belgium.references == {"": question.references["country=Belgium"]}


def test_no_break_space_does_not_change_question_keys(run_import, write_file):
    text = format_globalopinionqa_csv({"Peru": [0.5, 0.5]})
    paths = [
        write_file(f"{i}.csv", text.replace("So?", f"So{space}what?"))
        for i, space in enumerate(" \xa0")
    ]
    plain, pasted = (run_import("globalopinionqa", path).questions for path in paths)
    assert list(plain) == list(pasted)


def test_cell_is_never_evaluated(get_import_error, write_file, tmp_path):
    path = write_file("g.csv", format_globalopinionqa_csv(f"open({str(tmp_path / 'ran')!r}, 'w')"))
    assert "line 2: selections is not a plain list" in get_import_error("globalopinionqa", path)
    assert not (tmp_path / "ran").exists()


def test_ntia_infers_n_from_standard_errors(run_import, write_file):
    output = run_import(
        "ntia",
        write_file(
            "ntia.csv",
            "dataset,variable,description,universe,usProp,usPropSE,age314Prop,age314PropSE,OHProp,OHPropSE\n"
            "Nov 2019,isAdult,Ages 15+,,0.8,0.001\n"
            "Nov 2019,online,Goes Online,isAdult,0.5,0.005,NA,NA,0.2,0.04\n"
            "Nov 2019,emailUser,Uses Email,online,0.9,0.003,0,0\n",
        ),
    )
    online, email = output.questions.values()
    assert {group: reference.n for group, reference in online.references.items()} == {
        "": 10_000,
        "state=OH": 100,
    }
    assert (online.universe, email.universe) == ("", "online=yes")
    assert "Goes Online" in email.text
    assert email.references["age=3-14"].n is None
    assert get_terms(output) == ("ntia", 40, "full", True)


def test_the_ntia_table_imports_and_runs(run_import, shared_data, cli, simulator):
    output = run_import("ntia", shared_data / "ntia" / "analyze-table.csv", "--wave", "2019")
    email = output.questions["emailUser_nov_2019"].references[""]
    assert (email.shares[0], email.n) == (0.902662, round(0.902662 * 0.097338 / 0.001669**2))
    result = cli("run", output.study.path, "--samples", 5, "--json").json
    assert (result["run"]["status"], len(result["questions"])) == ("complete", 49)
