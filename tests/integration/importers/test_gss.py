"""The General Social Survey 2024, by NORC at the University of Chicago."""

import json

import pandas as pd
import pyreadstat
import pytest

from doxa_core.formats.study_loader import read_study
from testkit.paths import GSS_EXAMPLE

OPTIONS = ["--weight", "wtssps", "--groups", "sex,age,degree,partyid"]
SPSS_CODES = {".i": -100, ".n": -99, ".d": -98, ".s": -97}


@pytest.fixture
def gss(shared_data):
    return shared_data / "gss2024"


def test_references_match_expected_values(run_import, gss):
    output = run_import(
        "microdata", gss / "respondents.csv", "--codebook", gss / "codebook.json", *OPTIONS
    )
    for key, group, n, shares, refusal_rate in (
        ("cappun", "", 2067, [0.6210, 0.3790], 0.0553),
        ("cappun", "sex=female", 1104, [0.5949, 0.4051], 0.0781),
        ("happy", "", 3281, [0.2340, 0.5622, 0.2038], 0.0103),
    ):
        reference = output.questions[key].references[group]
        assert [reference.n, *reference.shares, reference.refusal_rate] == pytest.approx(
            [n, *shares, refusal_rate], abs=5e-5
        )
    assert output.questions["sexeduc"].option_texts == ("favor", "oppose")
    assert output.questions["owngun"].option_texts == ("yes", "no")
    assert output.questions["eqwlth"].option_texts[1:6] == ("2", "3", "4", "5", "6")
    assert {option.position for option in output.questions["courts"].options} == {None}


def test_example_matches_importer_output(run_import, gss):
    wording = GSS_EXAMPLE / "wording.toml"
    output = run_import("microdata", gss / "respondents.csv", "--codebook", wording, *OPTIONS)
    for name in ("bank.csv", "bank.toml", "personas.csv", "margins.csv"):
        assert output.read_text(name) == (GSS_EXAMPLE / name).read_text("utf-8")


def test_each_group_of_the_example_has_personas():
    study = read_study(GSS_EXAMPLE / "study.toml")
    groups = {group for question in study.bank.questions for group in question.references}
    assert len(groups) == 1 + 2 + 4 + 3 + 3
    assert all(
        any(persona.belongs_to(group) for persona in study.panel.personas) for group in groups
    )
    assert study.bank.datasets["gss"].verbatim is False


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_files_give_the_same_bank(run_import, gss, tmp_path, write_file, suffix):
    def encode_cell(cell):
        if cell in SPSS_CODES:
            return cell[1] if suffix == "dta" else SPSS_CODES[cell]
        return float(cell)

    codebook = json.loads((gss / "codebook.json").read_text("utf-8"))
    frame = pd.read_csv(gss / "respondents.csv", dtype=str, keep_default_na=False)
    labels = {
        name: {encode_cell(cell): label for cell, label in entry["values"].items()}
        for name, entry in codebook.items()
    }
    if suffix == "dta":
        missing = {"missing_user_values": {name: list("inds") for name in codebook}}
    else:
        missing = {"missing_ranges": {name: [{"lo": -100, "hi": -1}] for name in codebook}}
    path = tmp_path / f"gss.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(
        frame.map(encode_cell),
        path,
        column_labels={name: entry["label"] for name, entry in codebook.items()},
        variable_value_labels=labels,
        **missing,
    )
    # Such files hold labels but no question wording, so the CSV file is given none either.
    plain = {name: {**entry, "question": None} for name, entry in codebook.items()}
    options = [*OPTIONS, "--questions", ",".join(list(codebook)[7:])]
    from_csv = run_import(
        "microdata",
        gss / "respondents.csv",
        "--codebook",
        write_file("c.json", json.dumps(plain)),
        *options,
    )
    output = run_import("microdata", path, *options)
    assert len(output.questions) == 70
    for name in ("bank.csv", "personas.csv", "margins.csv"):
        assert output.read_text(name) == from_csv.read_text(name)
